"""The projection, insets and borders of map layouts."""

import geopandas as gpd
import numpy as np
import pandas as pd
import pytest
import shapely

import cenpois_spatial as cp
from cenpois_spatial.outputs.plots.layout import build_layout, build_table_layout


@pytest.mark.parametrize(
    "convert_crs",
    [lambda gdf: gdf, lambda gdf: gdf.to_crs(3857), lambda gdf: gdf.set_crs(None, allow_override=True)],
)
def test_national_layout_is_equal_area_and_insets_do_not_overlap_mainland(convert_crs):
    counties = cp.us_counties()
    layout = build_layout(convert_crs(counties).geometry)
    area_ratios = pd.Series(shapely.area(layout.shapes)) / counties.to_crs(6933).area
    regions = counties["state"].where(counties["state"].isin(["Alaska", "Hawaii"]), "mainland")
    np.testing.assert_allclose(area_ratios / area_ratios.groupby(regions).transform("median"), 1, atol=0.02)
    mainland_tree = shapely.STRtree(layout.shapes[regions == "mainland"])
    assert mainland_tree.query(layout.shapes[regions != "mainland"]).size == 0
    assert list(layout.captions) == ["Alaska", "Hawaii"]
    assert 0.55 < layout.aspect < 0.75


def test_alaska_is_not_split_at_antimeridian():
    layout = build_layout(cp.us_counties("AK").geometry)
    assert layout.bounds[2] - layout.bounds[0] == pytest.approx(3.7e6, rel=0.1)
    assert not layout.captions


def test_territories_are_insets_only_beside_another_region():
    islands = gpd.GeoSeries(
        [shapely.box(-67, 18, -66, 18.4), shapely.box(144.6, 13.2, 144.9, 13.6)], crs=4269
    )
    assert not build_layout(islands[:1]).captions
    layout = build_layout(pd.concat([cp.us_counties().geometry, islands]))
    assert list(layout.captions) == ["Alaska", "Hawaii", "Puerto Rico", "Guam"]
    assert layout.aspect < 0.8


def test_sliver_between_polygons_has_no_border(grid_areas):
    polygons = grid_areas.geometry.to_numpy().copy()
    polygons[4] = shapely.box(1.0001, 1, 2, 2)
    assert len(build_layout(gpd.GeoSeries(polygons)).borders) == 1


def test_puerto_rico_inset_does_not_overlap_states():
    counties = pd.concat([cp.us_counties(year=2022), cp.us_counties("PR")])
    layout, is_inset = build_table_layout(counties), (counties["state"] == "Puerto Rico").to_numpy()
    assert "Puerto Rico" in layout.captions
    assert shapely.STRtree(layout.shapes[~is_inset]).query(layout.shapes[is_inset]).size == 0
