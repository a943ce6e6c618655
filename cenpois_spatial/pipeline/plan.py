"""The order of the steps that turn files and options into the arguments of a fit."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
lazy from geopandas import GeoDataFrame

from cenpois_spatial.dataset.absent_rows.dropped_counts import warn_unexplained_gaps
from cenpois_spatial.dataset.absent_rows.policy import AbsentPolicy, parse_absent_policy
from cenpois_spatial.dataset.absent_rows.table_rows import (
    CellTable,
    describe_restored_rows,
    resolve_absent_cells,
    restore_omitted_rows,
)
from cenpois_spatial.errors import DataError, Option
from cenpois_spatial.exposure.at_risk import FIPS_COLUMNS
from cenpois_spatial.exposure.supplied.table import PopulationTable
from cenpois_spatial.pipeline import areas, selection
from cenpois_spatial.pipeline.covariates import join_covariates
from cenpois_spatial.pipeline.exposure import resolve_exposure
from cenpois_spatial.pipeline.fit_arguments import FitArgumentBuilder
from cenpois_spatial.pipeline.input_table import CountTable
from cenpois_spatial.pipeline.joins import read_populations, read_totals
from cenpois_spatial.pipeline.maps import AreaMap, resolve_map
from cenpois_spatial.pipeline.opening import open_map, open_table
from cenpois_spatial.pipeline.options import FileOptions
from cenpois_spatial.pipeline.roles import assign_roles
from cenpois_spatial.pipeline.structure import (
    RowStructure,
    resolve_relative_times,
    resolve_structure,
    validate_group_populations,
    validate_no_pooled_causes,
)
from cenpois_spatial.terms.fit_spec import FitSpec


@dataclass(frozen=True, kw_only=True, eq=False)
class Plan:
    """The arguments of a fit, with what was learnt about the file on the way."""

    options: FileOptions
    counts: CountTable
    """The table under standard column names, with the decisions that were made about it."""
    gdf: GeoDataFrame | None
    data: pd.DataFrame
    """The table under the user's column names, as are `spec`, `by` and `age`."""
    spec: FitSpec
    by: list[str]
    age: str | None
    """The column to standardise rates over."""
    period: str
    """The period of the counts in words, if the exposure has been converted to person-years."""


def make_plan(
    options: FileOptions, *, needs_map: bool = True, no_map: bool = False, truth: str | None = None
) -> Plan:
    """Read the files of `options`, and decide everything that precedes the fit.

    The keyword arguments serve `cenpois compare`, which may lack a map, may ignore one, and may name a
    column of true counts.
    """
    counts, shapes = _open_counts(options, needs_map)
    populations = None
    if options.population_file is not None:
        populations = read_populations(options.population_file, counts, options)
    absent = parse_absent_policy(options.absent)

    counts = (
        _restore_export_rows(counts, populations, absent)
        if counts.export
        else selection.drop_subtotals(counts, options)
    )
    counts = areas.add_state_names(counts, options.by)
    by = list(dict.fromkeys(counts.require_column(name, "by") for name in options.by))
    validate_group_populations(counts, options)
    counts, excluded_areas = selection.select_rows(counts, options)
    counts = areas.drop_unreported_states(selection.restore_integers(counts, ["year", *by]))
    areas.validate_matched_names(counts)
    if counts.export:
        restored_count = int(counts.table.index.isin(counts.added_index).sum())
        counts = counts.with_decisions(describe_restored_rows(counts.export, restored_count))
    counts = resolve_relative_times(selection.drop_territories(counts, options))

    has_map, area_map = bool(counts.area) and not no_map, None
    counts, structure = resolve_structure(counts, options, by, has_map)
    if has_map:
        validate_no_pooled_causes(counts, options, structure)
        counts, area_map = resolve_map(counts, options, shapes, excluded_areas)
        counts, absent = _add_absent_cells(counts, options, area_map, structure, absent)

    counts, exposure_unit, period = resolve_exposure(counts, options, populations, structure)
    counts = areas.add_state_names(counts, options.by)  # For the rows that have been added.
    covariates: list[str] = []
    if options.covariates is not None:
        counts, area_map, covariates = join_covariates(options.covariates, counts, area_map, options)

    builder = FitArgumentBuilder(counts, options, structure, area_map, truth)
    spec = builder.build_spec(covariates, absent, exposure_unit)
    return Plan(
        options=options,
        counts=counts,
        gdf=None if area_map is None else area_map.shapes,
        data=builder.convert_table(counts.table).reset_index(drop=True),
        spec=spec,
        by=list(map(builder.get_user_name, by)),
        age=builder.find_age_column(spec.formula),
        period=period,
    )


def _open_counts(options: FileOptions, needs_map: bool) -> tuple[CountTable, GeoDataFrame | None]:
    """Return the table of counts with its column roles and its totals, and the user's map if there is one."""
    has_bound_columns = any(isinstance(bound, str) for bound in options.censoring or ())
    opened = open_table(options.file, options, "counts", None if has_bound_columns else options.censoring)
    if opened.export and has_bound_columns:
        raise DataError(
            "For a WONDER export, give the range of Suppressed, as in ",
            Option("censoring", (1, 9)),
            ".",
            code="invalid_argument",
        )
    shapes = opened.shapes if options.map is None else open_map(options.map, options)
    opened, area_column = areas.resolve_area_column(opened, options, shapes)
    counts = assign_roles(opened, area_column, options, [] if shapes is None else shapes.columns, needs_map)
    if needs_map and not counts.exposure:  # The Census Bureau's populations will fill it.
        counts = replace(counts, table=counts.table.assign(population=np.nan), exposure="population")
    totals = tuple(read_totals(file, counts, options) for file in options.totals)
    export_totals = (counts.export.totals,) if counts.export and not options.no_totals else ()
    return replace(counts, totals=totals, export_totals=export_totals), shapes


def _restore_export_rows(
    counts: CountTable, populations: PopulationTable | None, absent: AbsentPolicy
) -> CountTable:
    """Restore the rows that WONDER omitted, or warn that the export may lack some."""
    assert counts.export is not None
    restored = restore_omitted_rows(counts.export, None if populations is None else populations.table)
    warning = warn_unexplained_gaps(counts.export) if absent is None else ""
    return replace(counts, table=restored.table, added_index=restored.added_index).with_decision(
        "Absent", warning
    )


def _add_absent_cells(
    counts: CountTable, options: FileOptions, area_map: AreaMap, structure: RowStructure, absent: AbsentPolicy
) -> tuple[CountTable, AbsentPolicy]:
    """Add the rows that `absent` gives a count. Return the policy that is left for the fit to apply."""
    cells = CellTable(
        table=counts.table,
        file_name=counts.name,
        area_column=counts.area,
        group_columns=structure.key_columns,
        count_column=counts.count,
        exposure_column=counts.exposure,
        export=counts.export,
        blank_is_missing=options.blank == "missing",
    )
    can_use_census = (
        counts.area in FIPS_COLUMNS
        and counts.exposure == "population"
        and "population" not in area_map.shapes
    )
    completed = resolve_absent_cells(
        cells,
        area_map.ids,
        absent,
        can_supply_exposure=options.population_file is not None or can_use_census,
        is_bundled_map=area_map.is_bundled,
    )
    counts = replace(
        counts, table=completed.table, added_index=counts.added_index.append(completed.added_index)
    )
    return counts.with_decisions(completed.notes), completed.policy
