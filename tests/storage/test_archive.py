"""Errors for corrupt archives, and for files that are not saved fits."""

import pandas as pd
from hypothesis import given
from hypothesis import strategies as st

import cenpois_spatial as cp
from cenpois_spatial.storage.archive import FORMAT_VERSION
from tests.storage.archives import replace_in_json
from tests.support.assertions import raises_code


@given(st.floats(0, 1, exclude_max=True), st.integers(0, 255))
def test_corrupt_file_gives_the_same_fit_or_data_error(small_fit, small_fit_path, offset_fraction, bit_mask):
    data = bytearray(small_fit_path.read_bytes())
    offset = int(offset_fraction * len(data))
    data[offset] ^= bit_mask
    corrupt_path = small_fit_path.with_name("corrupt")
    # A mask of zero flips no bit, so that case truncates the file.
    corrupt_path.write_bytes(data if bit_mask else data[:offset])
    try:
        loaded = cp.load(corrupt_path)
    except cp.DataError as error:
        assert error.code in ("damaged_file", "not_a_saved_fit")
    else:
        pd.testing.assert_frame_equal(loaded.predictor, small_fit.predictor)


def test_newer_format_version_is_rejected(small_fit_path, tmp_path):
    versions = (f'"version": {version}' for version in (FORMAT_VERSION, FORMAT_VERSION + 1))
    with raises_code("newer_format", tmp_path / "newer"):
        cp.load(replace_in_json(small_fit_path, tmp_path / "newer", *versions))


def test_file_of_another_format_is_rejected(tmp_path):
    (tmp_path / "table.csv").write_text("a,b\n")
    with raises_code("not_a_saved_fit", "table.csv"):
        cp.load(tmp_path / "table.csv")


def test_missing_file_is_reported(tmp_path):
    with raises_code("unreadable_file", tmp_path / "missing"):
        cp.load(tmp_path / "missing")


def test_saving_to_a_directory_is_rejected(small_fit, tmp_path):
    with raises_code("invalid_argument", tmp_path / "fit.cenpois"):
        small_fit.save(tmp_path)
