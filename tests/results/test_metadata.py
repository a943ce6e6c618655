"""The metadata in the `attrs` of result tables."""

import pandas as pd

from cenpois_spatial.results.metadata import TableMetadata


def test_metadata_survives_column_selection_and_arithmetic():
    metadata = TableMetadata(measure="ratio", label="Rate ratio", notes=("A caveat.",), compared="sex")
    table = metadata.attach(pd.DataFrame({"mean": [1.0, 2.0]}))
    assert table.attrs == {
        "measure": "ratio",
        "label": "Rate ratio",
        "notes": ["A caveat."],
        "ages": None,
        "compared": "sex",
        "reference": None,
    }
    assert TableMetadata.from_table(2 * table["mean"]) == metadata


def test_table_with_unrelated_attrs_has_default_metadata():
    values = pd.Series([1.0])
    values.attrs["source"] = "survey"
    assert TableMetadata.from_table(values) == TableMetadata()
