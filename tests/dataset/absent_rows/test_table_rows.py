import numpy as np
import pandas as pd
import pytest

from cenpois_spatial.dataset.absent_rows.table_rows import (
    CellTable,
    describe_restored_rows,
    resolve_absent_cells,
    restore_omitted_rows,
    validate_restored_populations,
)
from cenpois_spatial.readers.sheets import read_sheet
from cenpois_spatial.readers.wonder.cells import parse_export
from tests.support.assertions import raises_code
from tests.support.county_tables import FIPS, build_counts, prepare_counties
from tests.support.wonder_exports import simulate_county_counts, write_export


def build_cell_table(table, *group_columns, **fields):
    columns = {"area_column": "fips", "count_column": "deaths", "exposure_column": "population"}
    return CellTable(table=table, file_name="counts.csv", group_columns=group_columns, **columns, **fields)


def resolve_cells(cell_table, policy, area_ids=FIPS, can_supply_exposure=True):
    options = {"can_supply_exposure": can_supply_exposure, "is_bundled_map": True}
    return resolve_absent_cells(cell_table, pd.Series(area_ids), policy, **options)


@pytest.fixture
def counts():
    return simulate_county_counts().assign(deaths=np.arange(23))


def test_absent_cells_get_the_range_and_the_shared_values_without_changing_the_input():
    table = build_counts(sex=["F", "M"]).assign(year=2020).drop(index=[0, 1, 5])
    original = table.copy()
    completed = resolve_cells(build_cell_table(table, "sex"), (0.0, 9.0))
    added = completed.table.loc[completed.added_index]
    assert added[["fips", "sex", "year", "deaths"]].to_numpy().tolist() == [
        ["01001", "F", 2020, "0-9"],
        ["01001", "M", 2020, "0-9"],
        ["01005", "M", 2020, "0-9"],
    ]
    assert added["population"].isna().all()
    assert completed.policy is None and "3 cells" in completed.notes["Added"]
    pd.testing.assert_frame_equal(table, original)


def test_policy_is_passed_on_if_exposure_cannot_be_supplied():
    completed = resolve_cells(build_cell_table(build_counts()[1:]), (0.0, 9.0), can_supply_exposure=False)
    assert (len(completed.table), len(completed.added_index), completed.policy) == (5, 0, (0, 9))


def test_forecast_year_has_no_absent_cells_in_either_interface():
    forecast = pd.DataFrame({"fips": ["01001"], "year": 2021, "deaths": np.nan, "population": 900})
    table = pd.concat([build_counts(year=[2019, 2020]), forecast], ignore_index=True)
    assert resolve_cells(build_cell_table(table, "year", blank_is_missing=True), (0.0, 9.0)).added_index.empty
    assert prepare_counties(table, time="year", blank="missing", absent=(0, 9)).is_fitted.sum() == 12


def test_two_spellings_of_a_level_add_one_row():
    table = build_counts(sex=["F", "M"])[1:].assign(
        sex=lambda rows: rows["sex"].mask(rows.index == 2, "Female")
    )
    assert len(resolve_cells(build_cell_table(table, "sex"), (0.0, 9.0)).added_index) == 1


def test_restored_rows_are_identified_and_need_populations(tmp_path, counts):
    export = parse_export(read_sheet(write_export(tmp_path / "export.txt", counts, show_suppressed=False)))
    restored = restore_omitted_rows(export)
    added = restored.table.loc[restored.added_index]
    assert added["fips"].tolist() == counts["fips"][1:10].tolist()
    assert set(zip(added["deaths_low"], added["deaths_high"], strict=True)) == {(1, 9)}
    assert "9 rows" in describe_restored_rows(export, len(added))["Restored"]
    with raises_code("absent_rows_need_exposure", "counts.csv", "population_file="):
        validate_restored_populations(restored.table, restored.added_index, export, "counts.csv", [], None)
    supplied = restored.table.fillna({"population": 1000})
    validate_restored_populations(supplied, restored.added_index, export, "counts.csv", [], None)


def test_export_without_footer_or_small_counts_is_rejected_only_if_counties_are_absent(tmp_path, counts):
    def resolve_export(published):
        export = parse_export(read_sheet(write_export(tmp_path / "export.txt", published, footer=False)))
        return resolve_cells(build_cell_table(export.cells, export=export), None, counts["fips"])

    assert resolve_export(counts).policy == "missing"
    with raises_code("dropped_small_counts", "10 of 23"):
        resolve_export(counts[10:])
