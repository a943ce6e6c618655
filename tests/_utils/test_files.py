"""Reading of compressed files and file objects, and decoding of their text."""

import gzip
import io

import pytest

import cenpois_spatial as cp
from cenpois_spatial._utils import files
from cenpois_spatial.geography.graph import build_map_adjacency
from tests.readers.sample_files import build_workbook, build_zip
from tests.support.assertions import raises_code
from tests.support.wonder_exports import build_export_text, simulate_county_counts


@pytest.fixture(params=["gz", "zip", "gz in zip", "bytes", "text", "open gz"])
def make_file(request, tmp_path):
    """A function that returns its text as the path of an archive or as a file object."""

    def wrap_text(text):
        data = text.encode()
        archives = {
            "gz": gzip.compress(data),
            "zip": build_zip({"a/table.csv": data, "README.txt": "About", "__MACOSX/a/._table.csv": "x"}),
            "gz in zip": build_zip({"table.csv.gz": gzip.compress(data)}),
        }
        if request.param in archives:
            path = tmp_path / f"download.{request.param.split()[-1]}"
            path.write_bytes(archives[request.param])
            return path
        streams = {
            "bytes": io.BytesIO(data),
            "text": io.StringIO(text),
            "open gz": io.BytesIO(archives["gz"]),
        }
        return streams[request.param]

    return wrap_text


def test_every_reader_accepts_archives_and_file_objects(make_file):
    assert cp.read_table(make_file("town,cases\nA,≤5\nB,9\n"))["cases"].tolist() == ["≤5", "9"]
    counts = simulate_county_counts("DE")
    export = make_file(
        build_export_text(counts, suppressed_range=(-1, -1), totals=[()], query=["States: Delaware (10)"])
    )
    assert cp.read_wonder(export)["deaths"].tolist() == counts["deaths"].tolist()
    assert cp.read_wonder_totals(export)["deaths"].tolist() == [counts["deaths"].sum()]
    delaware = cp.read_map(make_file(cp.us_counties("DE").to_json()))
    assert delaware["name"].tolist() == ["Kent", "New Castle", "Sussex"]
    adjacency = build_map_adjacency(delaware, "fips", make_file("a,b\n10001,10003\n10001,10005\n"))
    assert adjacency.sum(axis=0).tolist() == [2, 1, 1]


def test_archive_of_several_tables_requires_sheet():
    members = {"a.csv": "x,y\nA,1\n", "b.xlsx": build_workbook(["x", "y"], ["B", 2]).read()}
    archive = io.BytesIO(build_zip(members))
    with raises_code("ambiguous_sheet", "a.csv, b.xlsx", "sheet="):
        cp.read_table(archive)
    assert cp.read_table(archive, sheet="b.xlsx").to_dict("list") == {"x": ["B"], "y": [2]}


def test_size_limit_applies_to_decompressed_content(monkeypatch):
    monkeypatch.setattr(files, "MAX_BYTES", 10**6)
    for data in (gzip.compress(b"0" * 10**7), build_zip({"a.csv": b"0" * 10**7})):
        with raises_code("size_limit", "1 MB"):
            cp.read_table(io.BytesIO(data))


def test_truncated_archive_raises_data_error():
    with raises_code("unreadable_file"):
        cp.read_table(io.BytesIO(gzip.compress(b"a,b\n" + b"x,1\n" * 99)[:-9]))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("text", ["≤5", "–", "†", "é", "１"])
def test_single_non_ascii_character_is_decoded(text, encoding):
    file = io.BytesIO(f"town,cases\nA{text},3\n".encode(encoding))
    assert cp.read_table(file)["town"].tolist() == [f"A{text}".replace("１", "1")]


def test_encoding_argument_is_applied_and_validated(tmp_path):
    (path := tmp_path / "table.csv").write_bytes("name,cases\nТверь,3\n".encode("cp1251"))
    assert cp.read_table(path, encoding="cp1251")["name"].tolist() == ["Тверь"]
    with raises_code("wrong_encoding", "no-such-encoding", "encoding="):
        cp.read_table(path, encoding="no-such-encoding")
