"""The result of filling in a table's missing populations."""

from typing import NamedTuple

import numpy as np


class FilledExposure(NamedTuple):
    """The exposure of a table's rows, and where its added values come from."""

    values: np.ndarray
    """NaN where the exposure is still unknown."""
    note: str = ""
    """A sentence for the methods paragraph. Empty if no value was added."""
