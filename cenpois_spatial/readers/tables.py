"""The public readers of tables and maps."""

import io
import re
import warnings
from os import PathLike
from pathlib import Path

import pandas as pd
lazy from geopandas import GeoDataFrame, list_layers, read_file
lazy from pyogrio.errors import DataLayerError, DataSourceError
lazy from shapely.errors import GEOSException

from cenpois_spatial._utils.files import (
    GZIP_SIGNATURE,
    MAX_LISTED_NAMES,
    ZIP_SIGNATURE,
    File,
    FileContent,
    flatten_archive,
    get_file_name,
    list_shapefiles,
    unpack_file,
)
from cenpois_spatial.errors import DataError, Option, format_values
from cenpois_spatial.readers.numerals import convert_numeric_columns
from cenpois_spatial.readers.sheets import Sheet, read_sheet

# The start of a GeoPackage, FlatGeobuf or GeoJSON file, and the number of bytes that are searched for it.
_MAP_SIGNATURE = re.compile(r'SQLite format|fgb\x03|\W*\{.*"Feature', re.DOTALL)
_MAP_SIGNATURE_BYTES = 2000


def read_table(
    path: File, *, encoding: str | None = None, sheet: str | None = None, decimal: str | None = None
) -> pd.DataFrame:
    """Read a CSV, TSV, Excel or OpenDocument table, without its title, empty rows and notes.

    Parameters
    ----------
    path : str, path-like or file object
        The file, which may be in a `.gz` or `.zip` archive. Its format is inferred from its content.
    encoding : str, optional
        The text encoding, if it is not UTF-8, UTF-16 with a byte-order mark, or Windows-1252.
    sheet : str, optional
        The worksheet of a workbook, or the member of an archive, that has several tables.
    decimal : {".", ","}, optional
        The decimal mark, if a number such as 1.234 is ambiguous.

    Returns
    -------
    pandas.DataFrame
        The table. Codes keep their leading zeros, and text such as `<5` or `Suppressed` is left for the
        fit to interpret. Any lines above and below the table are in ``attrs["title"]`` and
        ``attrs["notes"]``.

    Raises
    ------
    DataError
        If the file contains no table, exceeds a size limit, or needs one of the optional arguments.
    """
    return convert_sheet(read_sheet(path, encoding, sheet), decimal)


def convert_sheet(sheet: Sheet, decimal: str | None = None) -> pd.DataFrame:
    """Return the body of `sheet` with numeric columns converted, and its title and notes in `attrs`."""
    table = convert_numeric_columns(sheet.body, decimal, sheet.separator, sheet.stored_numbers)
    table.attrs = {key: lines for key, lines in (("title", sheet.title), ("notes", sheet.notes)) if lines}
    return table


def is_map(content: FileContent) -> bool:
    """Return True if `content` is a zipped shapefile, a GeoPackage, FlatGeobuf or GeoJSON."""
    prefix = content.data[:_MAP_SIGNATURE_BYTES]
    text = prefix if isinstance(prefix, str) else prefix.decode("latin-1")
    return bool(list_shapefiles(content) or _MAP_SIGNATURE.match(text))


def read_map(path: File | FileContent, *, layer: str | None = None) -> GeoDataFrame:
    """Read a map from a GeoPackage, GeoJSON, a shapefile, or any other format that geopandas reads.

    Parameters
    ----------
    path : str, path-like or file object
        The file, which may be in a `.gz` or `.zip` archive.
    layer : str, optional
        The layer to read, if the file has several with geometries.

    Returns
    -------
    geopandas.GeoDataFrame
        One row per feature, in the file's coordinate reference system.

    Raises
    ------
    DataError
        If the file is not a map, has a malformed geometry, or needs `layer`.
    """
    file_name = path.name if isinstance(path, FileContent) else get_file_name(path, "The map")
    source = _prepare_gdal_source(path)
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", ".*non conformant file extension")  # Bytes have no extension.
            layer = _select_layer(source, layer, file_name)
            return read_file(io.BytesIO(source) if isinstance(source, bytes) else source, layer=layer)
    except GEOSException as error:
        raise DataError(
            f"{file_name} has an invalid geometry ({error}). Repair it in a GIS.", code="invalid_geometry"
        ) from error
    except (DataSourceError, DataLayerError) as error:
        raise DataError(
            f"{file_name} cannot be read as a map. Use a GeoPackage, GeoJSON, or a shapefile together with "
            "its .shx and .dbf files.",
            code="unreadable_file",
        ) from error


def _select_layer(source: str | bytes, layer: str | None, file_name: str) -> str | None:
    """Validate `layer`, and return it if `source` has several layers with geometries, or else None."""
    layers = list_layers(source).dropna(subset="geometry_type")["name"].tolist()
    if not layers:
        raise DataError(f"{file_name} has no geometry, so it cannot be the map.", code="no_geometry")
    if layer not in layers and (layer is not None or len(layers) > 1):
        raise DataError(
            [f"Select a layer of {file_name} with ", Option("layer")],
            f", one of {format_values(layers, MAX_LISTED_NAMES)}.",
            code="ambiguous_layer" if layer is None else "missing_layer",
        )
    return layer if len(layers) > 1 else None


def _prepare_gdal_source(file: File | FileContent) -> str | bytes:
    """Return the path of a directory or an uncompressed file, which may have sidecar files, or else bytes."""
    if isinstance(file, str | PathLike):
        path = Path(file).expanduser()
        if path.is_dir() or path.name.lower().endswith(".gdb.zip"):
            return str(path)
        with path.open("rb") as stream:
            if not stream.read(len(ZIP_SIGNATURE)).startswith((ZIP_SIGNATURE, GZIP_SIGNATURE)):
                return str(path)
    content = unpack_file(file)
    if isinstance(content.data, str):
        return content.data.encode()
    return flatten_archive(content.name, content.data) if list_shapefiles(content) else content.data
