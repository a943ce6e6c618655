"""Writers of CSV, GeoPackage and image files."""

import csv
import re
from pathlib import Path

import pandas as pd
lazy from geopandas import GeoDataFrame
lazy from matplotlib.figure import FigureBase

_FORMULA_PREFIX = re.compile(r"\s*[=+\-@]|[\t\r]")


def write_csv(table: pd.DataFrame, path: Path) -> None:
    """Write `table` without its index. Non-numeric values are quoted, which preserves leading zeros."""
    table = pd.DataFrame(table).rename(columns=escape_formula)
    for name, column in table.items():
        if column.dtype.kind not in "iuf":
            escaped_values = {value: escape_formula(str(value)) for value in column.dropna().unique()}
            table[name] = column.map(escaped_values)
    table.to_csv(path, index=False, quoting=csv.QUOTE_NONNUMERIC, lineterminator="\n", encoding="utf-8")


def escape_formula(value: object) -> object:
    """Return `value`, with a leading apostrophe if a spreadsheet would evaluate it as a formula."""
    return f"'{value}" if isinstance(value, str) and _FORMULA_PREFIX.match(value) else value


def write_geopackage(areas: GeoDataFrame, path: Path) -> None:
    """Write `areas` as the layer "areas" of a GeoPackage."""
    # GeoPackage has no period type, and by default uses a column named `fid` as its primary key.
    period_columns = [name for name, dtype in areas.dtypes.items() if isinstance(dtype, pd.PeriodDtype)]
    areas = areas.astype(dict.fromkeys(period_columns, str))
    areas.to_file(path, layer="areas", index=False, layer_options={"FID": "feature_id"})


def write_figure(figure: FigureBase, path: Path) -> None:
    """Save the root figure of `figure` without closing it. Create it under `render_off_screen`."""
    root_figure = figure.get_figure(root=True)
    assert root_figure is not None
    root_figure.savefig(path, dpi="figure")
