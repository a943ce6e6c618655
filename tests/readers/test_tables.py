"""The public functions `read_table` and `read_map`."""

import io
import unicodedata
import zipfile

import pandas as pd
import pytest

import cenpois_spatial as cp
from tests.readers.sample_files import build_zip, read_columns
from tests.support.assertions import raises_code

PLAIN_CSV = "fips,name,cases,population,poverty\n01001,Doña Ana,<5,219561,23.5\n01003,Lee,1204,1250,7.25\n"
EXPECTED = {
    "fips": ["01001", "01003"],
    "name": ["Doña Ana", "Lee"],
    "cases": ["<5", "1204"],
    "population": [219561, 1250],
    "poverty": [23.5, 7.25],
}
FILE_VARIANTS = {
    "plain": PLAIN_CSV.encode(),
    "byte-order mark": PLAIN_CSV.encode("utf-8-sig"),
    "windows": PLAIN_CSV.replace("\n", "\r\n").encode("cp1252"),
    "utf16": PLAIN_CSV.replace(",", "\t").encode("utf-16"),
    "macos": unicodedata.normalize("NFD", PLAIN_CSV).replace("\n", "\r").encode(),
    "european": PLAIN_CSV.replace(",", ";").replace(".", ",").replace("219561", "219.561").encode(),
    "thousands": PLAIN_CSV.replace("219561", '"219,561"').replace("1204", '"1,204"').encode(),
    "fullwidth digits": PLAIN_CSV.replace("23.5", "２３．５").encode(),
    "spaces": PLAIN_CSV.replace(",", " , ").encode(),
    "title and notes": (
        f"Cases by county,,,,\n\n{PLAIN_CSV}\n,,,,\nSource: a registry\n* Some are hidden.\n"
    ).encode(),
    "empty lines": PLAIN_CSV.replace("\n", "\n\n").encode(),
}


@pytest.mark.parametrize("variant", FILE_VARIANTS)
def test_table_is_independent_of_encoding_separator_and_number_format(tmp_path, variant):
    (file := tmp_path / "table.csv").write_bytes(FILE_VARIANTS[variant])
    assert cp.read_table(file).to_dict("list") == EXPECTED


def test_workbook_with_several_tables_requires_sheet(tmp_path):
    with pd.ExcelWriter(file := tmp_path / "book.xlsx") as writer:
        for sheet in ("2019", "2020"):
            pd.DataFrame(EXPECTED).to_excel(writer, sheet_name=sheet, index=False, startrow=2)
    assert cp.read_table(file, sheet="2020").to_dict("list") == EXPECTED
    with raises_code("ambiguous_sheet", "2019, 2020", "sheet="):
        cp.read_table(file)


def test_side_by_side_panels_are_stacked_unless_areas_repeat():
    columns = read_columns("Town,Cases,,Town,Cases\nA,1,,C,3\nB,2,,D,4\nE,5,,,\n")
    assert columns == {"Town": list("ABECD"), "Cases": [1, 2, 5, 3, 4]}
    columns = read_columns("Town,Cases,Town,Cases\nA,1,A,3\nB,2,B,4\n")
    assert list(columns) == ["Town", "Cases (1)", "Cases (2)"]


@pytest.mark.parametrize(
    ("content", "code"),
    [
        (b"", "no_table"),
        (b"town,cases\n", "empty_table"),
        (b"1,2\n3,4\n", "missing_header"),
        (b"town,cases\nA,1\nB,2\nC,1,204\n", "too_many_fields"),
        (b'town,cases\nA,1\n"B,2\nC,3\nD,4\n', "unclosed_quote"),
        (b"PK\x03\x04broken", "unreadable_file"),
        (bytes(range(256)), "wrong_encoding"),
    ],
)
def test_malformed_file_raises_data_error(tmp_path, content, code):
    (file := tmp_path / "table.csv").write_bytes(content)
    with raises_code(code, "table.csv"):
        cp.read_table(file)


def test_shapefile_is_read_from_directory_in_zip(tmp_path):
    (map_directory := tmp_path / "counties").mkdir()
    cp.us_counties("DE").to_file(map_directory / "map.shp")
    with zipfile.ZipFile(tmp_path / "map.zip", "w") as archive:
        for file in map_directory.iterdir():
            archive.write(file, f"counties/{file.name}")
    assert cp.read_map(tmp_path / "map.zip")["name"].tolist() == ["Kent", "New Castle", "Sussex"]


def test_zipped_shapefile_is_read_from_file_object(tmp_path):
    cp.us_counties("DE").to_file(tmp_path / "map.shp")
    archive = build_zip({f"counties/{path.name}": path.read_bytes() for path in tmp_path.iterdir()})
    gdf = cp.read_map(io.BytesIO(archive))
    assert isinstance(gdf, pd.DataFrame) and len(gdf) == 3


def test_map_with_several_layers_requires_layer(tmp_path):
    for state in ("DE", "RI"):
        cp.us_counties(state).to_file(tmp_path / "map.gpkg", layer=state)
    assert len(cp.read_map(tmp_path / "map.gpkg", layer="RI")) == 5
    with raises_code("ambiguous_layer", "DE, RI", "layer="):
        cp.read_map(tmp_path / "map.gpkg")


def test_file_without_geometry_raises_data_error(tmp_path):
    (file := tmp_path / "table.csv").write_text(PLAIN_CSV, encoding="utf-8")
    with raises_code("no_geometry", "table.csv"):
        cp.read_map(file)


@pytest.mark.filterwarnings("ignore:Non closed ring")
def test_unclosed_ring_raises_data_error(tmp_path):
    (file := tmp_path / "map.geojson").write_text(
        '{"type": "Polygon", "coordinates": [[[0,0],[1,0],[1,1],[0,1]]]}'
    )
    with raises_code("invalid_geometry", "map.geojson"):
        cp.read_map(file)
