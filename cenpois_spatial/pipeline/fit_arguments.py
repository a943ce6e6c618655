"""The arguments of a fit, under the column names that the user typed in place of the standard ones."""

import re
from collections.abc import Sequence
from typing import Any

import pandas as pd

from cenpois_spatial.dataset.absent_rows.policy import AbsentPolicy
from cenpois_spatial.dataset.checks.shared_populations import format_factor_term
from cenpois_spatial.dataset.formula import parse_formula, quote_column
from cenpois_spatial.pipeline.input_table import CountTable
from cenpois_spatial.pipeline.maps import AreaMap, find_adjacent_states, restore_source_codes
from cenpois_spatial.pipeline.options import FileOptions
from cenpois_spatial.pipeline.structure import RowStructure, find_demographic_columns
from cenpois_spatial.terms.fit_spec import FitSpec


class FitArgumentBuilder:
    """The translation of a `CountTable` and the options into the tables and the `FitSpec` of a fit."""

    def __init__(
        self,
        counts: CountTable,
        options: FileOptions,
        structure: RowStructure,
        area_map: AreaMap | None,
        truth: str | None,
    ) -> None:
        self._counts, self._options, self._structure, self._area_map = counts, options, structure, area_map
        self._id_column = counts.area if area_map is None else area_map.id_column
        self._user_names = self._map_user_names(truth)

    def _map_user_names(self, truth: str | None) -> dict[str, str]:
        """Return the name that the options give to each column that they mention."""
        counts, options = self._counts, self._options
        # The column `state` keeps the spelling that the map has.
        by = [name for name in options.by if counts.find_column(name) != "state"]
        mentioned = [*by, *(options.strata or []), options.time, options.age, truth]
        if options.formula:
            formula = parse_formula(options.formula)
            mentioned += [
                formula.response,
                *formula.list_variables(counts.table.__contains__),
                *formula.latent_columns,
            ]
        names = {column: name for name in mentioned if name and (column := counts.find_column(name))}
        count_name = names.get(counts.count, counts.count)
        bound_names = {counts.count + suffix: count_name + suffix for suffix in ("_low", "_high")}
        return names | bound_names | {counts.area: self._id_column}

    def get_user_name(self, column: str) -> str:
        """Return the name that `column` has in the fit."""
        return self._user_names.get(column, column)

    def convert_table(self, table: pd.DataFrame) -> pd.DataFrame:
        """Return `table` with the user's column names and the map's county codes."""
        names = self._user_names
        if self._area_map is not None and self._counts.area == "fips":
            table = restore_source_codes(table, self._area_map.ids)
        overwritten = [
            new for old, new in names.items() if old in table and new in table and new not in names
        ]
        return table.drop(columns=overwritten).rename(columns=names)

    def build_spec(self, covariates: Sequence[str], absent: AbsentPolicy, exposure_unit: str) -> FitSpec:
        """Return the arguments of the fit. `covariates` enter the formula unless the user has given one."""
        counts, options, structure = self._counts, self._options, self._structure
        has_map = self._area_map is not None
        exposure = self.get_user_name(counts.exposure) or None
        is_expected = options.expected or counts.exposure == "expected"
        totals = [table.dropna(subset=structure.by) for table in counts.export_totals] + list(counts.totals)
        has_strata = has_map and options.strata is not None
        return FitSpec(
            formula=self._replace_area_names(options.formula or self._build_default_formula(covariates)),
            area=self._id_column if has_map else None,
            population=None if is_expected else exposure,
            expected=exposure if is_expected else None,
            exposure_unit=exposure_unit,
            censoring=self._convert_censoring(),
            blank=options.blank,
            markers=options.markers,
            absent=absent,
            strata=list(map(self.get_user_name, structure.strata)) if has_strata else None,
            graph=self._choose_graph(),
            time=self.get_user_name(structure.time) or None,
            totals=[self.convert_table(table) for table in totals if len(table)] or None,
            per=FitSpec.per if options.per is None else options.per,
            original_names={
                name: original
                for name, original in counts.original_names.items()
                if name not in self._user_names
            },
            spatial=options.spatial,
            temporal=options.temporal,
            interaction=options.interaction,
            departures=options.departures,
            family=options.family,
            priors=options.priors,
        )

    def _convert_censoring(self) -> tuple[Any, Any] | None:
        """Return `censoring` with the names that its columns have in the fit. An export has bounds by row."""
        if self._counts.export or not self._options.censoring:
            return None
        low, high = (
            self.get_user_name(self._counts.find_column(bound) or bound) if isinstance(bound, str) else bound
            for bound in self._options.censoring
        )
        return low, high

    def _build_default_formula(self, covariates: Sequence[str]) -> str:
        table = self._counts.table
        terms = [format_factor_term(self.get_user_name(name), table[name]) for name in self._structure.strata]
        terms += map(quote_column, covariates)
        return f"{quote_column(self._counts.count)} ~ {' + '.join(terms) or 1}"

    def _replace_area_names(self, formula: str) -> str:
        """Return `formula` with the map's id column in place of any other name for the areas."""
        counts = self._counts
        source_names = [counts.get_original_name(column) for column in counts.area_column.source_columns[-1:]]
        for name in parse_formula(formula).latent_columns:
            if not counts.area or name == self._id_column:
                continue
            column = counts.find_column(name)
            if column == counts.area or name in source_names or (name == "area" and column is None):
                pattern = rf"(?:`{re.escape(name)}`|(?<![\w`]){re.escape(name)}(?![\w`]))(?=\s*[,)])"
                formula = re.sub(pattern, lambda _: quote_column(self._id_column), formula)
        return formula

    def _choose_graph(self) -> Any:
        if (area_map := self._area_map) is None:
            return None
        if self._options.graph is None and area_map.is_bundled and area_map.id_column == "state_fips":
            return find_adjacent_states(area_map.ids)
        return self._options.graph

    def find_age_column(self, formula: str) -> str | None:
        """Return the column of ages that `formula` models, or that has a single age."""
        counts, table = self._counts, self._counts.table
        if self._options.age:
            candidates = [counts.require_column(self._options.age, "age")]
        else:
            kinds = find_demographic_columns(counts)
            candidates = [name for name in self._structure.strata if kinds.get(name) == "age"]
            if "age" in table and table["age"].dtype.kind == "O":
                candidates.append("age")
        parsed = parse_formula(formula)
        modelled = [*parsed.list_variables(lambda _: True), *parsed.latent_columns]
        for column in candidates:
            name = self.get_user_name(column)
            if column not in self._structure.by and (name in modelled or table[column].nunique() == 1):
                return name
        return None
