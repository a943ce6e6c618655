"""The rows that are restored from the query in a WONDER export's footer."""

import pytest

import cenpois_spatial as cp
from tests.readers.wonder.bounds import list_bounds
from tests.support.assertions import warns_code
from tests.support.wonder_exports import build_export_text

# The simulated populations differ from the Census Bureau's.
pytestmark = pytest.mark.filterwarnings("ignore:Rows of the export lack populations")


@pytest.mark.parametrize(
    ("zeros", "suppressed", "zero_bounds", "small_bounds"),
    [(False, True, [0, 0], [1, 9]), (True, False, [0, 0], [1, 9]), (False, False, [0, 9], [0, 9])],
)
def test_omitted_rows_are_restored_with_bounds(
    write_table, counts, zeros, suppressed, zero_bounds, small_bounds
):
    file = write_table(counts, show_zeros=zeros, show_suppressed=suppressed)
    cells = cp.read_wonder(file, population=counts[["fips", "year", "population"]])
    assert list_bounds(cells) == [
        zero_bounds if n == 0 else small_bounds if n < 10 else [n, n] for n in counts["deaths"]
    ]
    assert cells.sort_values(["fips", "year"])["population"].tolist() == counts["population"].tolist()


def test_message_of_oversized_result_overrides_query_options(tmp_path, counts):
    message = "The results are too long. Rows that are zero, suppressed or a total will not be available."
    query = ["States: Wyoming (56)", "Year/Month: 2019; 2020"]
    text = build_export_text(counts, show_zeros=False, show_suppressed=False, messages=[message], query=query)
    (file := tmp_path / "big.txt").write_text(text.replace(": False", ": True"))
    assert list_bounds(cp.read_wonder(file)) == [[0, 9] if n < 10 else [n, n] for n in counts["deaths"]]


def test_fit_of_restored_rows_without_populations_raises_data_error(write_table, counts):
    cells = cp.read_wonder(write_table(counts, show_zeros=False, show_suppressed=False))
    with pytest.raises(cp.DataError, match=r"56001.*population="):
        cp.fit_spatial(cp.us_counties("WY"), "deaths ~ 1", data=cells, area="fips", population="population")


@pytest.mark.parametrize(
    ("query", "row_count"),
    [
        ([], 3142),
        (["States: Wyoming (56); Delaware (10)"], 26),
        (["States: Albany County, WY (56001); Teton County, WY (56039); Uinta County, WY (56041)"], 3),
        (["Census Regions: Division 8: Mountain (CENS-D8)"], 281),
    ],
)
def test_restored_rows_cover_queried_areas(write_table, query, row_count):
    table = {"fips": ["56001"], "deaths": [40], "population": [9000]}
    assert len(cp.read_wonder(write_table(table, show_suppressed=False, query=query))) == row_count


def test_queried_year_without_rows_is_restored(write_table, counts):
    query = ["States: Wyoming (56)", "Year/Month: 2018; 2019; 2020"]
    cells = cp.read_wonder(write_table(counts, show_suppressed=False, query=query))
    assert cells.groupby("year").size().to_dict() == {2018: 23, 2019: 23, 2020: 23}


def test_counties_pooled_by_natality_are_not_restored(write_table):
    table = {"fips": ["56021", "56999"], "deaths": [1200, 5400], "population": [98000, 480000]}
    cells = cp.read_wonder(
        write_table(table, count="Births", dataset="Natality, 2007-2022", show_zeros=False)
    )
    assert cells[["fips", "births"]].to_numpy().tolist() == [["56021", 1200], ["56999", 5400]]


def test_absent_rows_without_footer_warn(write_table, counts):
    with warns_code("missing_footer"):
        cp.read_wonder(write_table(counts, show_zeros=False, footer=False))


def test_export_by_state_without_footer_or_small_counts_warns(write_table):
    table = {"state_fips": ["09", "23", "25"], "deaths": [31, 10, 55], "population": 2_000_000}
    with warns_code("missing_footer"):
        assert "may be absent" in str(cp.fit_file(write_table(table, footer=False)).summary())
