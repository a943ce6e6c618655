"""The exposure of a file's rows, from its own column, a second file or the Census Bureau."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from cenpois_spatial._utils.columns import factorize, is_numeric, split_numbers_and_text
from cenpois_spatial.dataset.absent_rows.table_rows import validate_restored_populations
from cenpois_spatial.dataset.absent_rows.wonder_query import get_omitted_bounds
from cenpois_spatial.dataset.exposure import read_exposure
from cenpois_spatial.errors import DataError, MessagePart, Option
from cenpois_spatial.exposure.at_risk import FIPS_COLUMNS, PopulationAtRisk, find_strata
from cenpois_spatial.exposure.census.eligibility import add_title_filters, validate_against_rates
from cenpois_spatial.exposure.census.files import CensusFilesMissingError
from cenpois_spatial.exposure.census.person_years import fill_from_census
from cenpois_spatial.exposure.census.ratios import compute_latest_census_ratio
from cenpois_spatial.exposure.census.subgroups import CensusMismatchError
from cenpois_spatial.exposure.filled import FilledExposure
from cenpois_spatial.exposure.row_periods import (
    PeriodContext,
    RowPeriods,
    add_period_remedies,
    find_row_periods,
)
from cenpois_spatial.exposure.supplied.person_years import fill_from_table
from cenpois_spatial.exposure.supplied.table import PopulationTable
from cenpois_spatial.exposure.units import (
    ExposureColumn,
    ExposureUnit,
    infer_unit_from_name,
    parse_exposure_unit,
    resolve_exposure_unit,
)
from cenpois_spatial.exposure.wonder import (
    INFANT_SHARES_NOTE,
    resolve_export_exposure,
    validate_no_deleted_states,
)
from cenpois_spatial.periods.coverage import Coverage, infer_coverage
from cenpois_spatial.periods.parser import parse_period_option
from cenpois_spatial.periods.period import make_month_period
from cenpois_spatial.pipeline.averages import convert_yearly_averages
from cenpois_spatial.pipeline.input_table import CountTable
from cenpois_spatial.pipeline.options import FileOptions
from cenpois_spatial.pipeline.structure import RowStructure
from cenpois_spatial.schema.roles import ColumnRole, has_role, is_yearly_average


class ResolvedExposure(NamedTuple):
    """A table whose column of exposure is complete."""

    counts: CountTable
    unit: str
    """The `exposure_unit` to fit it with."""
    period: str = ""
    """The period of the counts in words, if the exposure has been converted to person-years."""


def get_declared_unit(options: FileOptions) -> ExposureUnit | None:
    """Return the unit of the populations by `exposure_unit=`, or `OTHER` for binomial trials."""
    default_unit = ExposureUnit.OTHER if _is_binomial(options) else None
    return parse_exposure_unit(options.exposure_unit) or default_unit


def _is_binomial(options: FileOptions) -> bool:
    return getattr(options.family, "has_trials", str(options.family).strip().lower() == "binomial")


def resolve_exposure(
    counts: CountTable, options: FileOptions, populations: PopulationTable | None, structure: RowStructure
) -> ResolvedExposure:
    """Fill in the rows' populations, and convert them to person-years where the rows have dates."""
    if not counts.exposure or (counts.export and counts.exposure != "population"):
        return ResolvedExposure(counts, options.exposure_unit)
    try:
        if counts.export:
            return _resolve_for_export(counts, options, populations, structure)
        return _resolve_for_table(counts, options, populations, structure)
    except CensusFilesMissingError as error:
        remedies: MessagePart = [
            " Or keep fewer ",
            Option("states"),
            ", or supply populations with ",
            Option("population_file"),
            ".",
        ]
        raise DataError(error, remedies, code=error.code) from None


def _resolve_for_export(
    counts: CountTable, options: FileOptions, populations: PopulationTable | None, structure: RowStructure
) -> ResolvedExposure:
    assert counts.export is not None
    if populations is None and parse_exposure_unit(options.exposure_unit) is not None:
        raise DataError(
            "The unit of a WONDER export's populations is known. Drop ",
            Option("exposure_unit"),
            ".",
            code="conflicting_arguments",
        )
    export, is_restored = counts.export, counts.table.index.isin(counts.added_index)
    exposure = resolve_export_exposure(
        export,
        counts.table,
        is_restored,
        populations,
        stated_periods=parse_period_option(options.period) if options.period else (),
        group_columns=structure.by,
    )
    if exposure.note and not options.states and options.absent is None:
        validate_no_deleted_states(
            counts.table, is_restored, ["pass ", Option("absent", get_omitted_bounds(export))]
        )
    if np.isnan(exposure.values).all():
        raise _make_no_populations_error(counts, exposure.census_mismatch)
    if exposure.has_infant_shares:
        counts = counts.with_decision("Populations", INFANT_SHARES_NOTE)
    filled = FilledExposure(exposure.values, exposure.note)
    # Without a footer or dates, an export may cover part of a year, so its rates may not be per year.
    is_undated = exposure.unit is ExposureUnit.PERSON_YEARS and exposure.at_risk.coverage is None
    unit = ExposureUnit.OTHER if is_undated or _is_binomial(options) else exposure.unit
    resolved = _store_exposure(counts, filled, unit, exposure.at_risk.coverage)
    strata = list(exposure.at_risk.strata)
    validate_restored_populations(
        resolved.counts.table, counts.added_index, export, counts.name, strata, exposure.census_mismatch
    )
    return resolved


def _resolve_for_table(
    counts: CountTable, options: FileOptions, populations: PopulationTable | None, structure: RowStructure
) -> ResolvedExposure:
    context = _build_period_context(counts, options)
    if is_yearly_average(context.count_name):
        counts = convert_yearly_averages(counts, find_row_periods(counts.table, context).coverage)
        context = replace(context, is_span_stated=True)
    if options.expected or counts.exposure == "expected":
        find_row_periods(counts.table, context)  # It refuses cumulative counts.
        return ResolvedExposure(counts, options.exposure_unit)
    if counts.exposure not in counts.table and populations is None:
        _validate_map_exposure(counts, options, context)
        return ResolvedExposure(counts, options.exposure_unit)

    at_risk = PopulationAtRisk(counts.table, counts.area, None, _find_population_strata(counts, structure))
    column = _read_exposure_column(counts, options, at_risk)
    values, has_values = column.values, not np.isnan(column.values).all()
    unit, periods = (
        resolve_exposure_unit(counts.table, column, context) if has_values else (None, RowPeriods())
    )
    if unit is ExposureUnit.PEOPLE and periods.coverage:
        values, unit = values * periods.coverage.row_lengths, ExposureUnit.PERSON_YEARS
    has_fillable_gaps = np.isnan(values).any() and _may_count_residents(column)
    is_complete = populations is None and unit is not None and not has_fillable_gaps
    if periods.lengths is None and not is_complete:
        periods = find_row_periods(counts.table, context)
    at_risk = replace(at_risk, coverage=periods.coverage)
    if populations is not None:
        selected = [counts.find_column(name) or name for name in options.selected_columns]
        split_columns = [*structure.key_columns, *selected, *counts.table.columns.intersection(["year"])]
        filled, table_unit = fill_from_table(
            at_risk, values, populations, split_columns, context.is_span_stated
        )
        unit = unit or table_unit
    elif unit is not None:
        filled = (
            FilledExposure(values)
            if is_complete
            else _fill_gaps_from_census(counts, options, at_risk, values)
        )
    else:
        filled, unit = _take_from_census(counts, column, at_risk, periods, context), ExposureUnit.PERSON_YEARS
    resolved = _store_exposure(counts, filled, unit, periods.coverage)
    has_unknown_unit = has_values and not (column.declared_unit or infer_unit_from_name(column.name))
    if periods.lengths is None and (unit is ExposureUnit.PEOPLE or has_unknown_unit):
        # The fit decides: a regression also takes periods from a column whose labels do not recur.
        return resolved._replace(unit=options.exposure_unit)
    return resolved


def _validate_map_exposure(counts: CountTable, options: FileOptions, context: PeriodContext) -> None:
    """Raise if an exposure on the map or among the covariates needs a period that only `context` states.

    The fit converts such an exposure, and knows neither the title nor `period`.
    """
    if context.is_span_stated:
        raise DataError(
            "To convert the populations to person-years, supply them with ",
            Option("population_file"),
            ".",
            code="conflicting_arguments",
        )
    if (get_declared_unit(options) or infer_unit_from_name(counts.exposure)) in (None, ExposureUnit.PEOPLE):
        find_row_periods(counts.table, context)  # It refuses cumulative counts.


def _build_period_context(counts: CountTable, options: FileOptions) -> PeriodContext:
    return PeriodContext(
        count_name=counts.get_original_name(counts.count),
        ignored_columns=(counts.count, counts.exposure, *counts.area_column.source_columns),
        time_column=None if options.time in (None, "auto") else counts.find_column(str(options.time)),
        area_index=factorize(counts.table[counts.area].array)[0] if counts.area else None,
        title=counts.title,
        period=options.period,
        is_span_stated=bool(options.period),
        is_year_selected="year" in map(counts.find_column, options.selected_columns),
    )


def _find_population_strata(counts: CountTable, structure: RowStructure) -> dict[str, str]:
    """Return the demographic columns, less numbers such as an area's mean age, which are covariates."""
    table = counts.table
    strata = find_strata(
        table, table.columns.difference([counts.area, counts.count, counts.exposure], sort=False)
    )
    return {
        name: kind
        for name, kind in strata.items()
        if name in structure.key_columns or not is_numeric(table[name]) or table[name].nunique() == 1
    }


def _read_exposure_column(
    counts: CountTable, options: FileOptions, at_risk: PopulationAtRisk
) -> ExposureColumn:
    """Return the table's own exposure, which is all NaN if it has none."""
    table, name = counts.table, counts.get_original_name(counts.exposure)
    values = np.full(len(table), np.nan)
    if counts.exposure in table:
        ids = table.get(counts.area, table.index).to_numpy()
        values = read_exposure(table[counts.exposure].array, name, ids, options.markers)
    reader_unit = counts.population_unit if counts.exposure == "population" else None
    return ExposureColumn(
        name=name,
        values=values,
        declared_unit=get_declared_unit(options) or reader_unit,
        get_area_codes=at_risk.get_area_codes,
    )


def _may_count_residents(column: ExposureColumn) -> bool:
    """Return whether the Census Bureau's estimates could fill the gaps in `column`."""
    is_other_unit = (
        column.declared_unit is ExposureUnit.OTHER or infer_unit_from_name(column.name) is not None
    )
    return not is_other_unit and has_role(column.name, ColumnRole.HEAD_COUNT, ColumnRole.SIZE)


def _take_from_census(
    counts: CountTable,
    column: ExposureColumn,
    at_risk: PopulationAtRisk,
    periods: RowPeriods,
    context: PeriodContext,
) -> FilledExposure:
    """Return the Bureau's person-years for every row of a table that has no populations."""
    if periods.ambiguity is not None:
        raise add_period_remedies(periods.ambiguity, counts.get_original_name(periods.ambiguity.column))
    has_count, is_restored = np.ones(len(counts.table), bool), np.zeros(len(counts.table), bool)
    try:
        if column.declared_unit is ExposureUnit.OTHER:
            raise CensusMismatchError("its counts are out of trials or events, and not of residents")
        at_risk = add_title_filters(at_risk, context)
        if at_risk.coverage is None:
            raise DataError(
                f"{counts.name} has no populations. To take the Census Bureau's, say which years the counts "
                "cover, as in ",
                [Option("period", "2018-2022"), ". Or supply them with ", Option("population_file")],
                f". {counts.format_columns()}",
                code="unknown_period",
            )
        filled = fill_from_census(at_risk, column.values, has_count, is_restored)
        validate_against_rates(
            counts.table, counts.count, counts.original_names, filled.values, at_risk.coverage.row_lengths
        )
        if np.isnan(filled.values).all():
            raise CensusMismatchError("its areas are not in the 50 states and DC")
    except CensusMismatchError as error:
        raise _make_no_populations_error(counts, error) from None
    return filled


def _fill_gaps_from_census(
    counts: CountTable, options: FileOptions, at_risk: PopulationAtRisk, reported: np.ndarray
) -> FilledExposure:
    """Fill the gaps in `reported` from the Bureau's estimates. They stay if those count other people."""
    if at_risk.area not in FIPS_COLUMNS:
        return FilledExposure(reported)
    table, year_count, remark = counts.table, 1, ""
    if (
        at_risk.coverage is None
        and (census := compute_latest_census_ratio(at_risk, reported))
        and round(census.ratio)
    ):
        # Without a stated period, populations that are six times the Bureau's are those of six years.
        year_count = round(census.ratio)
        multiple = f", times {year_count}," if year_count > 1 else ""
        remark = f" Those of {census.year}{multiple} served, as the nearest to the table's."
        at_risk = replace(
            at_risk, coverage=infer_coverage(table[[]], [make_month_period(census.year, 1, 12)])
        )
    numbers, label_index, _ = split_numbers_and_text(table[counts.count].array)
    has_count = ~np.isnan(numbers) | (label_index >= 0) | bool(options.blank or options.censoring)
    try:
        filled = fill_from_census(
            at_risk, reported / year_count, has_count, table.index.isin(counts.added_index)
        )
    except CensusMismatchError:
        return FilledExposure(reported)
    values = np.where(np.isnan(reported), filled.values * year_count, reported)
    return FilledExposure(values, filled.note + remark if filled.note else "")


def _store_exposure(
    counts: CountTable, filled: FilledExposure, unit: ExposureUnit, coverage: Coverage | None
) -> ResolvedExposure:
    """Write `filled` into the table, and record its source and the period that it allows for."""
    table, column = counts.table, counts.exposure
    values = pd.Series(filled.values, table.index)
    if column in table and not is_numeric(table[column]) and values.hasnans:
        # Keep a hidden value such as "<5".
        values = values.astype(object).where(values.notna(), table[column])
    counts = counts.with_table(table.assign(**{column: values})).with_decision("Populations", filled.note)
    if unit is not ExposureUnit.PERSON_YEARS or coverage is None:
        return ResolvedExposure(counts, unit)
    sentence = f"The counts covered {coverage}. Exposure was person-years, so rates are per year."
    return ResolvedExposure(counts.with_decision("Period", sentence), unit, str(coverage))


def _make_no_populations_error(counts: CountTable, census_mismatch: CensusMismatchError | None) -> DataError:
    reason: MessagePart = (
        [", and the Census Bureau's cannot replace them: ", census_mismatch] if census_mismatch else ""
    )
    alternative: MessagePart = [] if counts.export else [", or name their column with ", Option("population")]
    return DataError(
        [
            f"{counts.name} has no populations",
            reason,
            ". Supply them with ",
            Option("population_file"),
            alternative,
            ".",
        ],
        "" if counts.export else f" {counts.format_columns()}",
        code="no_populations",
    )
