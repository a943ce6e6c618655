"""Serialisation of Python values as JSON and NumPy arrays.

A value that JSON cannot represent is written as ``{tag: arguments}``. Decoding calls only the builder that
`_BUILDERS` lists for the tag, so a file can produce no other type.
"""

import datetime as dt
import math
from collections.abc import Callable, Mapping, Sequence
from decimal import Decimal
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
lazy import geopandas
lazy import pyproj
lazy import shapely
lazy from scipy import stats

from cenpois_spatial.errors import DataError

type TaggedValue = tuple[Any, ...]
"""A tag, followed by the arguments of its builder."""

# The values of `dtype.kind` that an .npy file stores without pickle.
_NATIVE_DTYPE_KINDS = "biufcmMU"


def encode_value(value: Any) -> tuple[Any, list[np.ndarray]]:
    """Return a JSON-serialisable form of `value`, and the arrays that it refers to by index."""
    arrays: list[np.ndarray] = []

    def encode_item(item: Any) -> Any:
        if isinstance(item, np.number | np.bool_ | np.str_):
            item = item.item()
        if item is None or isinstance(item, bool | int | str):
            return item
        if isinstance(item, float) and math.isfinite(item):
            return item
        if isinstance(item, list):
            return [encode_item(element) for element in item]
        if isinstance(item, np.ndarray) and item.dtype.kind in _NATIVE_DTYPE_KINDS:
            arrays.append(item)
            return {"array": [len(arrays) - 1]}
        tag, *arguments = _tag_container(item) or _tag_pandas_object(item) or _tag_scalar(item)
        return {tag: encode_item(arguments)}

    return encode_item(value), arrays


def decode_value(contents: Any, arrays: Sequence[np.ndarray]) -> Any:
    """Return the value for which `encode_value` gave `contents` and `arrays`."""
    if isinstance(contents, list):
        return [decode_value(item, arrays) for item in contents]
    if not isinstance(contents, dict):
        return contents
    ((tag, arguments),) = contents.items()
    builder: Callable[..., Any] = arrays.__getitem__ if tag == "array" else _BUILDERS[tag]
    return builder(*decode_value(arguments, arrays))


def _tag_container(value: Any) -> TaggedValue | None:
    """Decompose an object array, a mapping, a tuple or a sparse matrix. Return None for other types."""
    if isinstance(value, np.ndarray):
        return "objects", value.tolist()
    if isinstance(value, Mapping):
        return "dict", list(value), list(value.values())
    if isinstance(value, tuple):
        return "tuple", *value
    if sparse.issparse(value):
        matrix = sparse.csr_array(value)
        return "sparse", matrix.data, matrix.indices, matrix.indptr, matrix.shape
    return None


def _tag_pandas_object(value: Any) -> TaggedValue | None:
    """Decompose a DataFrame, an index or a column's array. Return None for other types."""
    if isinstance(value, pd.DataFrame):
        columns = {name: column.array for name, column in value.items()}
        return "frame", columns, value.index, getattr(value, "active_geometry_name", None)
    if isinstance(value, pd.RangeIndex):
        return "range", value.start, value.stop, value.step, value.name
    if isinstance(value, pd.MultiIndex):
        return "levels", [value.get_level_values(level) for level in range(value.nlevels)]
    if isinstance(value, pd.Index):
        return "index", value.array, value.name
    if isinstance(value, pd.api.extensions.ExtensionArray):
        return _tag_column(value)
    return None


def _tag_column(values: Any) -> TaggedValue:
    """Decompose a pandas array. One without a native dtype is stored as codes and distinct values."""
    if isinstance(values, pd.Categorical):
        return "categorical", values.codes, values.categories, values.ordered
    if values.dtype.name == "geometry":
        wkb_shapes = [wkb or b"" for wkb in shapely.to_wkb(np.asarray(values))]
        end_offsets = np.cumsum([len(wkb) for wkb in wkb_shapes], dtype=np.int64)
        wkb_bytes = np.frombuffer(b"".join(wkb_shapes), np.uint8)
        return "geometry", wkb_bytes, end_offsets, values.crs and values.crs.to_wkt()
    if isinstance(values, pd.arrays.NumpyExtensionArray) and not isinstance(values.dtype, pd.StringDtype):
        values = np.asarray(values)
    if isinstance(values.dtype, np.dtype) and values.dtype.kind in _NATIVE_DTYPE_KINDS:
        return "column", np.asarray(values)
    codes, distinct_values = pd.factorize(values)
    return "coded", codes.astype(np.int32), list(distinct_values), str(values.dtype)


def _tag_scalar(value: Any) -> TaggedValue:
    """Decompose a label or a frozen SciPy distribution. Raise `DataError` for other types."""
    if value is pd.NA or value is pd.NaT:
        return "float", "nan"
    if isinstance(value, float):
        return "float", str(value)
    if isinstance(value, Decimal):
        return "decimal", str(value)
    if isinstance(value, dt.datetime | np.datetime64):
        timestamp = pd.Timestamp(value)
        # zoneinfo calls the time zone's name `key`, and pytz calls it `zone`.
        zone_name = getattr(timestamp.tz, "key", getattr(timestamp.tz, "zone", None))
        return "timestamp", timestamp.isoformat(), zone_name
    if isinstance(value, dt.date):
        return "date", value.isoformat()
    if isinstance(value, dt.timedelta):
        return "timedelta", str(pd.Timedelta(value))
    if isinstance(value, pd.Period):
        return "period", value.ordinal, value.freqstr
    if isinstance(value, pd.Interval):
        return "interval", value.left, value.right, value.closed
    name = getattr(getattr(value, "dist", None), "name", None)
    if name and type(value.dist) is type(_find_distribution(name)):
        return "distribution", name, value.args, value.kwds
    raise DataError(
        f"A {type(value).__name__} cannot be saved. Labels must be text, numbers, dates, periods or "
        "intervals, and priors must be pairs of numbers or frozen scipy.stats distributions.",
        code="unsavable_value",
    )


def _find_distribution(name: str) -> Any:
    """Return the continuous distribution `name` of `scipy.stats`, or None if there is none."""
    distribution = getattr(stats, name, None)
    return distribution if isinstance(distribution, stats.rv_continuous) else None


def build_frozen_distribution(name: str, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
    """Return the `scipy.stats` distribution `name`, frozen with these parameters."""
    return _find_distribution(name)(*arguments, **keywords)


def build_sparse_matrix(
    data: np.ndarray, indices: np.ndarray, indptr: np.ndarray, shape: tuple[int, int]
) -> sparse.csr_array:
    """Return a CSR matrix, after checking that its indices are in bounds."""
    matrix = sparse.csr_array((data, indices, indptr), shape)
    matrix.check_format(full_check=True)
    return matrix


def _build_object_array(values: list[Any]) -> np.ndarray:
    return np.fromiter(values, object, len(values))


def _build_coded_column(codes: np.ndarray, distinct_values: list[Any], dtype: str) -> Any:
    """Return `distinct_values[codes]` with `dtype`. The code -1 gives a missing value."""
    values = _build_object_array(distinct_values)
    if isinstance(pd.api.types.pandas_dtype(dtype), pd.api.extensions.ExtensionDtype):
        return pd.array(values, dtype).take(codes, allow_fill=True)
    return pd.api.extensions.take(values, codes, allow_fill=True)


def _build_frame(columns: dict[Any, Any], index: pd.Index, geometry_column: Any) -> pd.DataFrame:
    """Return a DataFrame or, given `geometry_column`, a GeoDataFrame."""
    series = {name: pd.Series(values, index, values.dtype) for name, values in columns.items()}
    table = pd.DataFrame(series, index)
    return table if geometry_column is None else geopandas.GeoDataFrame(table, geometry=geometry_column)


def _build_geometry_array(wkb_bytes: np.ndarray, end_offsets: np.ndarray, crs_wkt: str | None) -> Any:
    """Return the geometries in the concatenated `wkb_bytes`. An empty segment is a missing geometry."""
    wkb_shapes = [segment.tobytes() or None for segment in np.split(wkb_bytes, end_offsets)[:-1]]
    return geopandas.array.from_wkb(_build_object_array(wkb_shapes), crs_wkt and pyproj.CRS.from_wkt(crs_wkt))


def _build_timestamp(iso_text: str, zone_name: str | None) -> pd.Timestamp:
    timestamp = pd.Timestamp(iso_text)
    return timestamp.tz_convert(zone_name) if zone_name else timestamp


_BUILDERS: dict[str, Callable[..., Any]] = {
    "objects": _build_object_array,
    "dict": lambda keys, values: dict(zip(keys, values, strict=True)),
    "tuple": lambda *items: items,
    "sparse": build_sparse_matrix,
    "frame": _build_frame,
    "range": lambda start, stop, step, name: pd.RangeIndex(start, stop, step, name=name),
    "levels": pd.MultiIndex.from_arrays,
    "index": lambda values, name: pd.Index(values, values.dtype, name=name, tupleize_cols=False),
    "categorical": lambda codes, labels, ordered: pd.Categorical.from_codes(codes, labels, ordered),
    "geometry": _build_geometry_array,
    "column": np.asarray,
    "coded": _build_coded_column,
    "float": float,
    "decimal": Decimal,
    "timestamp": _build_timestamp,
    "date": dt.date.fromisoformat,
    "timedelta": pd.Timedelta,
    "period": lambda ordinal, frequency: pd.Period(ordinal=ordinal, freq=frequency),
    "interval": pd.Interval,
    "distribution": build_frozen_distribution,
    # Only in version 1, which stored a dataclass as its name and its fields.
    "record": lambda class_name, fields: fields,
}
