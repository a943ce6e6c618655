"""Conversion of each form of `graph=` to an adjacency matrix."""

import warnings

import geopandas as gpd
import libpysal
import numpy as np
import pandas as pd
import pytest
import shapely
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse

import cenpois_spatial as cp
from cenpois_spatial.geography.graph import build_map_adjacency
from tests.support.assertions import raises_code, warns_code

X, Y = np.divmod(np.arange(12), 4)
IDS = np.array([f"0{7001 + 2 * i}" for i in range(12)], dtype=object)
GRID = gpd.GeoDataFrame({"id": IDS}, geometry=shapely.box(X, Y, X + 1, Y + 1))
ROOK = abs(X - X[:, None]) + abs(Y - Y[:, None]) == 1
QUEEN = np.maximum(abs(X - X[:, None]), abs(Y - Y[:, None])) == 1
PAIRS = pd.DataFrame(IDS[np.argwhere(np.triu(ROOK))], columns=["a", "b"])
NEIGHBOURS = {IDS[i]: list(IDS[row]) for i, row in enumerate(ROOK)}
PERMUTATION = np.random.default_rng(0).permutation(12)


def format_adjacency_list(labels, separator=" ", header="12"):
    """Return `ROOK` as R-INLA's graph format, or as GAL if `separator` is a newline."""
    records = [
        f"{labels[i]} {ROOK[i].sum()}{separator}{' '.join(map(str, labels[ROOK[i]]))}" for i in PERMUTATION
    ]
    return "\n".join([header, *records])


def build_dense_adjacency(graph, gdf=GRID, area="id"):
    return build_map_adjacency(gdf, area, graph).toarray()


LABELLED_GRAPH_FACTORIES = {
    "rook": lambda: "Rook",
    "pairs": lambda: PAIRS,
    "pairs twice, with loops": lambda: pd.concat(
        [PAIRS, PAIRS.assign(a=PAIRS.b, b=PAIRS.a), PAIRS.assign(b=PAIRS.a)]
    ),
    "integer pairs": lambda: PAIRS.astype(int),
    "pairs of a larger map": lambda: pd.concat([PAIRS, pd.DataFrame({"a": ["x"], "b": IDS[:1]})]),
    "mapping": lambda: NEIGHBOURS,
    "W": lambda: libpysal.weights.W(NEIGHBOURS),
    "Graph": lambda: libpysal.graph.Graph.from_dicts(NEIGHBOURS).transform("r"),
    "Graph's table": lambda: libpysal.graph.Graph.from_dicts(NEIGHBOURS).adjacency.reset_index(),
    "Graph on the index": lambda: libpysal.graph.Graph.build_contiguity(GRID),
}


@pytest.mark.parametrize("form", LABELLED_GRAPH_FACTORIES)
def test_labelled_graph_follows_permuted_map_rows(form):
    np.testing.assert_array_equal(
        build_dense_adjacency(LABELLED_GRAPH_FACTORIES[form](), GRID.iloc[PERMUTATION]),
        ROOK[PERMUTATION][:, PERMUTATION],
    )


def build_upper_triangle(matrix):
    return sparse.triu(sparse.coo_array(matrix))


@pytest.mark.parametrize("form", [sparse.csr_array, sparse.coo_matrix, build_upper_triangle, np.array])
def test_matrix_is_binarized_in_map_row_order(form):
    np.testing.assert_array_equal(build_dense_adjacency(form(0.5 * ROOK + np.eye(12)), GRID[["id"]]), ROOK)


def test_default_is_queen_and_empty_edge_table_has_no_edges():
    np.testing.assert_array_equal(build_dense_adjacency(None), QUEEN)
    assert not build_dense_adjacency(PAIRS[:0]).any()


GRAPH_FILES = {
    "from_one.graph": format_adjacency_list(np.arange(1, 13)),
    "from_zero.graph": format_adjacency_list(np.arange(12)),
    "windows.graph": "\ufeff# a comment\r\n"
    + format_adjacency_list(np.arange(1, 13)).replace("\n", "\t\r\n"),
    "plain.gal": format_adjacency_list(IDS, "\n"),
    "geoda.gal": format_adjacency_list(IDS.astype(int), "\n", "0 12 counties FIPS"),
    "pairs.csv": PAIRS.to_csv(index=False),
    "headerless.csv": PAIRS.to_csv(index=False, header=False, sep=";"),
}


@pytest.mark.parametrize("name", GRAPH_FILES)
def test_graph_file_gives_expected_adjacency(name, tmp_path):
    (tmp_path / name).write_bytes(GRAPH_FILES[name].encode())
    np.testing.assert_array_equal(build_dense_adjacency(tmp_path / name), ROOK)


def test_serial_numbers_in_file_match_numeric_ids(tmp_path):
    (tmp_path / "map.graph").write_text(GRAPH_FILES["from_one.graph"])
    shuffled = pd.DataFrame({"id": PERMUTATION + 1})
    np.testing.assert_array_equal(
        build_dense_adjacency(str(tmp_path / "map.graph"), shuffled), ROOK[PERMUTATION][:, PERMUTATION]
    )


def test_published_inla_graph_has_expected_edge_count(shared_directory):
    regions = pd.read_csv(shared_directory / "data/classic/germany_oral.csv")
    assert (
        build_dense_adjacency(shared_directory / "data/classic/germany.graph", regions, "region").sum()
        == 2 * 1416
    )


@pytest.mark.parametrize(
    ("graph", "options", "code", "values"),
    [
        (None, {"gdf": GRID[["id"]]}, "no_geometry", ["graph="]),
        ("bishop", {}, "invalid_argument", ["'bishop'", "graph="]),
        ("x" * 5000, {}, "invalid_argument", ["xxx", "graph="]),
        (3, {}, "invalid_argument", ["is int", "graph="]),
        (sparse.eye(11), {}, "graph_map_mismatch", ["(11, 11)"]),
        (PAIRS.assign(c=1), {}, "invalid_graph", ["a, b, c"]),
        (PAIRS + "x", {}, "graph_map_mismatch", ["07001x", "area="]),
        (pd.DataFrame(np.argwhere(ROOK) + 1), {"area": None}, "graph_numbering_mismatch", ["(12)"]),
        ({"a": ["b"]}, {}, "invalid_graph", [": b."]),
        ({IDS[0]: [IDS[1]], IDS[1]: []}, {}, "graph_map_mismatch", ["07005"]),
        ({IDS[0]: 3}, {}, "invalid_graph", []),
    ],
    ids=range(11),
)
def test_invalid_graph_raises_data_error(graph, options, code, values):
    with raises_code(code, *values):
        build_dense_adjacency(graph, **options)


def test_misspelt_id_that_isolates_an_area_warns():
    with warns_code("graph_map_mismatch", "7OO1", "07001"):
        build_dense_adjacency(PAIRS.replace("07001", "7OO1"))


@pytest.mark.parametrize("state", ["NH", "NJ", "OH"])
def test_matrix_for_different_row_order_warns(state):
    counties = cp.us_counties(state)
    matrix = build_map_adjacency(counties)
    with warnings.catch_warnings(action="error"):
        build_map_adjacency(counties, graph=matrix)
    with warns_code("graph_order_mismatch"):
        build_map_adjacency(counties.sample(frac=1, random_state=0), graph=matrix)


def test_row_number_labels_are_resolved_by_geometry():
    permuted_map, expected = GRID.iloc[PERMUTATION], ROOK[PERMUTATION][:, PERMUTATION]
    original_graph, permuted_graph = (
        libpysal.weights.Rook.from_dataframe(gdf, use_index=False) for gdf in (GRID, permuted_map)
    )
    for graph in (original_graph, permuted_graph):
        np.testing.assert_array_equal(build_dense_adjacency(graph, permuted_map), expected)
    with raises_code("graph_numbering_mismatch"):
        build_dense_adjacency(permuted_graph, permuted_map[["id"]])


INSERTIONS = ["", " ", "\n", "0", "13", "-1", "1.5", "²", "x", ",", '"', "\x00", "#", "9" * 5000]


@settings(max_examples=300)
@given(
    st.sampled_from(list(GRAPH_FILES)),
    st.lists(st.tuples(st.integers(0, 250), st.integers(0, 9), st.sampled_from(INSERTIONS)), max_size=3),
)
@pytest.mark.filterwarnings("ignore::cenpois_spatial.DataWarning")
def test_corrupt_file_gives_valid_adjacency_or_raises_data_error(tmp_path_factory, name, edits):
    text, path = GRAPH_FILES[name], tmp_path_factory.getbasetemp() / name
    for start, length, insertion in edits:
        text = text[:start] + insertion + text[start + length :]
    path.write_bytes(text.encode())
    try:
        matrix = build_dense_adjacency(path)
    except cp.DataError:
        assert edits
        return
    assert (matrix == matrix.T).all() and np.isin(matrix, [0, 1]).all() and not matrix.diagonal().any()
