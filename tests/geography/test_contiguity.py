"""Contiguity of polygons with digitizing errors."""

import geopandas as gpd
import numpy as np
import pandas as pd
import pytest
import shapely
from hypothesis import given
from hypothesis import strategies as st
from libpysal.graph import Graph

from cenpois_spatial.geography.contiguity import compute_contiguity
from tests.support.assertions import raises_code, warns_code

LATTICE_SIZE = 5
ORIGINS = np.array([(x, y) for x in range(LATTICE_SIZE) for y in range(LATTICE_SIZE)])
CORNERS = ORIGINS[:, None] + np.array([(0, 0), (1, 0), (1, 1), (0, 1)], dtype=float)


def build_lattice_adjacency(rook):
    offsets = np.abs(ORIGINS[:, None] - ORIGINS)
    return (offsets.sum(axis=2) if rook else offsets.max(axis=2)) == 1


def compute_dense_adjacency(polygons, rook=False):
    return compute_contiguity(gpd.GeoDataFrame(geometry=list(polygons)), rook).toarray()


@given(
    noise=st.sampled_from([0, 1e-12, 1e-7, 1e-4, 1e-3]),
    inset=st.sampled_from([0, 1e-9, 5e-4, -5e-4]),
    scale=st.sampled_from([1e-3, 1, 1e5]),
    angle=st.sampled_from([0, 0.3, np.pi / 4]),
    rook=st.booleans(),
    seed=st.integers(0, 99),
)
def test_lattice_adjacency_is_invariant_to_vertex_noise_rotation_and_scale(
    noise, inset, scale, angle, rook, seed
):
    corners = CORNERS + inset * np.sign(ORIGINS[:, None] + 0.5 - CORNERS)
    corners += np.random.default_rng(seed).uniform(-noise, noise, corners.shape)
    rotation = np.array([[np.cos(angle), np.sin(angle)], [-np.sin(angle), np.cos(angle)]])
    assert (
        compute_dense_adjacency(shapely.polygons(corners @ rotation * scale), rook)
        == build_lattice_adjacency(rook)
    ).all()


@pytest.mark.parametrize("rook", [False, True])
class TestDigitizingErrors:
    def test_shared_edge_without_shared_vertices_is_adjacent(self, rook):
        assert compute_dense_adjacency([shapely.box(0, 0, 3, 1), shapely.box(1, 1, 2, 2)], rook)[0, 1] == 1

    def test_self_intersecting_polygon_keeps_its_neighbours(self, rook):
        self_intersecting = shapely.Polygon([(0, 0), (1, 1), (1, 0), (0, 1)])
        adjacency = compute_dense_adjacency(
            [self_intersecting, shapely.box(1, 0, 2, 1), shapely.box(-1, 0, 0, 1)], rook
        )
        assert adjacency.tolist() == [[0, 1, 1], [1, 0, 0], [1, 0, 0]]

    def test_sliver_gap_bounded_by_third_polygons_is_closed(self, rook):
        polygons = [shapely.box(0, 0, 1, 1), shapely.box(1.001, 0, 2, 1), shapely.box(0, 1, 2, 2)]
        assert compute_dense_adjacency([*polygons, shapely.box(0, -1, 2, 0)], rook)[0, 1] == 1

    def test_contained_polygon_is_adjacent(self, rook):
        assert compute_dense_adjacency([shapely.box(0, 0, 9, 9), shapely.box(4, 4, 5, 5)], rook)[0, 1] == 1

    def test_gap_above_tolerance_separates_polygons(self, rook):
        assert not compute_dense_adjacency(
            [shapely.box(0, 0, 1, 1), shapely.box(1.02, 0, 99, 99)], rook
        ).any()

    def test_thin_polygon_separates_its_neighbours(self, rook):
        polygons = [shapely.box(0, 0, 1, 1), shapely.box(1.001, 0, 2, 1), shapely.box(1, 0, 1.001, 1)]
        assert compute_dense_adjacency(polygons, rook)[0].tolist() == [0, 0, 1]

    def test_missing_geometry_warns_and_has_no_neighbours(self, rook):
        with warns_code("empty_geometry", "1, 3"):
            adjacency = compute_dense_adjacency(
                [shapely.box(0, 0, 1, 1), None, shapely.box(1, 0, 2, 1), shapely.Polygon()], rook
            )
        assert adjacency.sum(axis=0).tolist() == [1, 0, 1, 0]

    def test_single_polygon_has_no_neighbours(self, rook):
        assert compute_dense_adjacency([shapely.box(0, 0, 1, 1)], rook).tolist() == [[0]]


@pytest.mark.parametrize(
    ("table", "code"),
    [
        (pd.DataFrame({"geometry": [1]}), "no_geometry"),
        (gpd.GeoDataFrame(geometry=[shapely.Point(0, 0), shapely.Point(1, 1)]), "non_polygon_geometry"),
        (gpd.GeoDataFrame(geometry=[None]), "no_geometry"),
    ],
)
def test_map_without_polygons_raises_data_error(table, code):
    with raises_code(code, "graph="):
        compute_contiguity(table)


@pytest.mark.parametrize(
    ("file_name", "pair_count"),
    [("scotland.gpkg", 117), ("penn.geojson", 173), ("michigan.gpkg", 208), ("ohio.gpkg", 231)],
)
def test_adjacency_of_published_map_is_independent_of_crs(shared_directory, file_name, pair_count):
    gdf = gpd.read_file(shared_directory / "data" / "classic" / file_name)
    adjacency = compute_contiguity(gdf)
    assert adjacency.sum() == 2 * pair_count
    assert (compute_contiguity(gdf.to_crs(3857)) != adjacency).nnz == 0


def test_rook_contiguity_equals_libpysal_on_valid_map(shared_directory):
    gdf = gpd.read_file(shared_directory / "data" / "classic" / "ohio.gpkg")
    assert (compute_contiguity(gdf, rook=True) != Graph.build_contiguity(gdf, rook=True).sparse).nnz == 0


@pytest.mark.parametrize("gap", [0.01, 0.04, 0.08])
def test_systematic_gaps_are_closed_with_warning(gap):
    polygons = shapely.box(*ORIGINS.T, *(ORIGINS + 1 - gap).T)
    with warns_code("map_gaps_closed"):
        assert (compute_dense_adjacency(polygons) == build_lattice_adjacency(rook=False)).all()


def test_disjoint_polygons_raise_if_close_and_warn_if_distant():
    with raises_code("no_neighbours", "graph="):
        compute_dense_adjacency(shapely.box(*ORIGINS.T, *(ORIGINS + 0.8).T))
    with warns_code("no_neighbours"):
        assert not compute_dense_adjacency(shapely.box(*ORIGINS.T, *(ORIGINS + 0.2).T)).any()
