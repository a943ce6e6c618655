from tests.support.county_tables import FIPS, PATH_GRAPH, build_counts, build_map, prepare_counties
from tests.support.problems import prepare_spatial


def test_unnamed_map_index_is_the_column_area():
    gdf = build_counts().set_index("fips").rename_axis(None)
    problem = prepare_spatial(gdf, "deaths ~ icar(area)", population="population", graph=PATH_GRAPH)
    assert list(problem.table["area"]) == FIPS


def test_map_columns_of_area_and_state_names_get_standard_names():
    gdf = build_map(NAMELSAD20=list("abcdef"), COUNTY=["001"] * 6).rename(columns={"state": "STUSPS"})
    assert list(prepare_counties(build_counts(), gdf=gdf).areas.frame) == ["fips", "state", "name"]
