"""Assertions on the codes of errors and warnings."""

from contextlib import contextmanager

import pytest

from cenpois_spatial import DataError, DataWarning


@contextmanager
def raises_code(code, *values, error_type=DataError):
    """Assert that the block raises an error with `code`, whose message quotes each of `values`."""
    with pytest.raises(error_type) as caught:
        yield caught
    assert caught.value.code == code, f"{caught.value.code}: {caught.value}"
    for value in values:
        assert str(value) in str(caught.value)


@contextmanager
def warns_code(code, *values):
    """Assert that the block issues a `DataWarning` with `code`, whose message quotes each of `values`."""
    with pytest.warns(DataWarning) as caught:
        yield caught
    messages = [str(item.message) for item in caught if getattr(item.message, "code", None) == code]
    assert any(all(str(value) in message for value in values) for message in messages), [
        (getattr(item.message, "code", None), str(item.message)) for item in caught
    ]
