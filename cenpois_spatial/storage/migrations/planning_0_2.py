"""The terms and default priors that release 0.2.0 gave a model. Do not update them.

The functions read the `data` and `options` records, and return parts of the `model` record.
"""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from cenpois_spatial._utils.columns import factorize_sorted, is_numeric
from cenpois_spatial.dataset.formula import parse_formula
from cenpois_spatial.storage.archive import Record
from cenpois_spatial.storage.migrations import labels_0_2

_MAX_HYPERPARAMETERS = 25
_ROW_COLUMN = ""
_SPATIAL_STRUCTURES = {"icar", "bym2", "leroux"}
_UNORDERED_STRUCTURES = {"iid", "contrast", "corr"}
_STRUCTURES_WITH_NOISE = {"iid", "contrast", "corr", "bym2", "leroux"}
_SHAPE_PARAMETERS = {"bym2": "phi", "leroux": "rho", "ar1": "rho"}
# In the form of `priors=`. None is the uniform prior or, for one correlation, the margin of the LKJ prior.
_SCALE_PRIOR = (1.0, 0.01)
_SHAPE_PRIORS = {"phi": (0.5, 0.5), "rho": None}
_LKJ_SHAPE = 2.0
_COEFFICIENT_PRIOR_SD = 10.0


class _Factor(NamedTuple):
    structure: str
    column: str


class Term(NamedTuple):
    """A latent term, with the fields of its record."""

    name: str
    factors: tuple[_Factor, ...]
    multipliers: tuple[str, ...]
    origin: str
    suffix: str | None = None

    @property
    def columns(self) -> list[str]:
        """The column of each factor."""
        return [factor.column for factor in self.factors]

    @property
    def canonical_key(self) -> tuple[frozenset[_Factor], frozenset[str]]:
        """A key that ignores the order of the factors."""
        return frozenset(self.factors), frozenset(self.multipliers)


def _build_term(
    factors: Sequence[_Factor], origin: str, multipliers: tuple[str, ...] = (), suffix: str | None = None
) -> Term:
    def quote_column(column: str) -> str:
        return column if str(column).isidentifier() else f"`{column}`"

    name_parts = [*map(quote_column, multipliers), *(f"{s}({quote_column(column)})" for s, column in factors)]
    return Term(":".join(name_parts), tuple(factors), multipliers, origin, suffix)


class Planner:
    """The planner of release 0.2.0, for one `data` record and one `options` record."""

    def __init__(self, data: Record, options: Record) -> None:
        self._data, self._options = data, options
        self._table, self._is_fitted = data["table"], data["is_fitted"]
        self._formula = parse_formula(data["formula"])
        areas, times = data["areas"], data["times"]
        self._has_edges = areas is not None and areas["adjacency"].nnz > 0
        self._time_column = times and times["column"]
        self._area_column: Any = None
        if areas is not None:
            names = (areas["id_column"], areas["table"].index.name, "area")
            self._area_column = next(name for name in names if name is not None)

    def plan_shorthand_terms(self) -> list[Term]:
        """Return the terms of `spatial=`, `temporal=` and `interaction=`."""
        spatial, temporal, interaction = (
            self._options[key] for key in ("spatial", "temporal", "interaction")
        )
        area_column, time_column, terms = self._area_column, self._time_column, []
        if area_column is not None and spatial is not None:
            field = _Factor("icar" if spatial == "besag" else spatial, area_column)
            terms.append(_build_term([field], "shorthand", suffix=""))
        if time_column is not None and temporal is not None:
            terms.append(_build_term([_Factor(temporal, time_column)], "shorthand", suffix="_time"))
            if area_column is not None and interaction is not None:
                factors = [
                    _Factor("icar" if interaction in ("III", "IV") else "iid", area_column),
                    _Factor(temporal if interaction in ("II", "IV") else "iid", time_column),
                ]
                terms.append(_build_term(factors, "shorthand", suffix="_interaction"))
        return terms

    def plan_all_terms(self, has_overdispersion: bool, likelihood_hyperparameter_count: int) -> list[Term]:
        """Return the shorthand, formula and slope terms, and the departures within the limit."""
        terms = self._plan_specified_terms()
        if self._options["departures"] is None:
            return terms
        remaining_count = _MAX_HYPERPARAMETERS - likelihood_hyperparameter_count
        remaining_count -= sum(len(self._list_hyperparameters(term)) for term in terms)
        for departure in self._plan_departures(terms, has_overdispersion):
            remaining_count -= len(self._list_hyperparameters(departure))
            if remaining_count < 0:
                break
            terms.append(departure)
        return terms

    def build_model_record(
        self, terms: Sequence[Term], coefficient_prior_mean: np.ndarray, unused_totals: list[int]
    ) -> Record:
        """Return the `model` record for `terms`.

        It has the order of every column of ages. Other encoders, the multipliers and the knots are absent,
        so loading infers them from the table.
        """
        priors: dict[str, Any] = {"fixed": _COEFFICIENT_PRIOR_SD, "alpha": _SCALE_PRIOR}
        for term in terms:
            priors |= self._list_hyperparameters(term)
            if any(factor.structure == "corr" for factor in term.factors):
                priors[f"cor[{term.name}]"] = _LKJ_SHAPE
        return {
            "terms": [
                {
                    "name": term.name,
                    "factors": [{"structure": s, "column": column} for s, column in term.factors],
                    "multipliers": list(term.multipliers),
                    "origin": term.origin,
                    "suffix": term.suffix,
                    "hyperparameters": list(self._list_hyperparameters(term)),
                }
                for term in terms
            ],
            "priors": priors | dict(self._options["priors"] or {}),
            "coefficient_prior_mean": coefficient_prior_mean,
            "allows_outliers": self._options["departures"] is not None,
            "icar_constraint": "all_areas",
            "unused_totals": unused_totals,
            "encoders": list(self._generate_age_encoders(terms)),
            "multipliers": [],
            "unordered_axes": [
                {"structure": structure, "column": column, "labels": self._list_fitted_levels(column)}
                for structure, column in dict.fromkeys(factor for term in terms for factor in term.factors)
                if structure in _UNORDERED_STRUCTURES and column not in (_ROW_COLUMN, self._area_column)
            ],
            "ordered_axes": [],
        }

    def _plan_specified_terms(self) -> list[Term]:
        """Return the shorthand terms that the formula does not replace, its terms, and their slope terms."""
        formula_terms = list(self._generate_formula_terms())
        formula_keys = {term.canonical_key for term in formula_terms}
        replaces_field = self._options["spatial"] != "iid" and any(
            len(term.factors) == 1
            and not term.multipliers
            and term.factors[0].structure in _SPATIAL_STRUCTURES
            for term in formula_terms
        )
        terms = [
            term
            for term in self.plan_shorthand_terms()
            if term.canonical_key not in formula_keys and not (replaces_field and term.suffix == "")
        ]
        terms += formula_terms
        # The loop also visits the appended slope terms.
        for term in terms:
            for factor in term.factors:
                other_factors = [other for other in term.factors if other != factor]
                if factor.structure == "rw2" and other_factors:
                    slope_term = _build_term(other_factors, "slope", (*term.multipliers, factor.column))
                    if slope_term.canonical_key not in {other.canonical_key for other in terms}:
                        terms.append(slope_term)
        return terms

    def _generate_formula_terms(self) -> Iterator[Term]:
        for term in self._formula.latent:
            multipliers = tuple(
                f.column for f in term.factors if not f.structure and self._is_covariate(f.column)
            )
            factors = [f for f in term.factors if f.structure or f.column not in multipliers]
            yield Term(
                term.name,
                tuple(_Factor(f.structure or "iid", f.column) for f in factors),
                multipliers,
                "formula",
            )

    def _plan_departures(self, terms: Sequence[Term], has_overdispersion: bool) -> list[Term]:
        """Return the departures on columns that the model does not span, in decreasing importance."""
        strata, fixed_groupings = self._find_varying_strata(), self._find_fixed_groupings()
        spanned_groupings = fixed_groupings | {frozenset(t.columns) for t in terms if not t.multipliers}
        design = self._get_formula_design(terms)
        unspanned_strata = [column for column in strata if not self._is_spanned_by_design(column, design)]
        departures = [
            _build_term(factors, "departure")
            for factors in self._generate_candidates(strata, unspanned_strata)
            if frozenset(factor.column for factor in factors) not in spanned_groupings
        ]
        if has_overdispersion:
            return [term for term in departures if not self._is_row_effect(term)]
        if any(map(self._is_row_effect, [*terms, *departures])):
            return departures
        key_columns = [c for c in (self._area_column, *strata, self._time_column) if c is not None]
        if not key_columns or not self._is_unique_key(key_columns):
            key_columns = ["row"]
        row_effect = _build_term([_Factor("iid", column) for column in key_columns], "departure")
        return [row_effect._replace(factors=(_Factor("iid", _ROW_COLUMN),)), *departures]

    def _generate_candidates(
        self, strata: list[str], unspanned_strata: list[str]
    ) -> Iterator[Sequence[_Factor]]:
        """Yield the factors of each possible departure."""
        area_column, trend = self._area_column, None
        if self._time_column is not None and np.ptp(self._get_fitted_codes(self._time_column)) > 0:
            trend = _Factor("contrast" if self._options["temporal"] == "iid" else "rw1", self._time_column)
        for column in strata:
            contrast, is_outcome = _Factor("contrast", column), column == self._data["outcome_column"]
            profile = _Factor("rw1", column) if self._has_ordered_ages(column) else contrast
            if column in unspanned_strata:
                yield [profile]
            if area_column is not None:
                is_spatial = is_outcome and self._options["spatial"] not in (None, "iid")
                yield [_Factor("bym2" if is_spatial else "iid", area_column), profile]
            if trend is not None:
                yield [contrast, trend]
                if area_column is not None and is_outcome:
                    yield [_Factor("iid", area_column), contrast, trend]
        yield from combinations([_Factor("contrast", column) for column in strata], 2)

    def _find_varying_strata(self) -> list[str]:
        """Return the strata with two or more fitted levels: in a regression, its demographic columns."""
        strata = list(self._data["stratum_columns"])
        if self._area_column is None:
            columns = [*self._formula.list_variables(self._table.__contains__), *self._formula.latent_columns]
            for column in filter(self._has_labels, columns):
                if labels_0_2.is_demographic_column(column, self._factorize_column(column)[1]):
                    strata.append(column)
        return [column for column in dict.fromkeys(strata) if np.ptp(self._get_fitted_codes(column)) > 0]

    def _find_fixed_groupings(self) -> set[frozenset[str]]:
        """Return the sets of columns for which each combination of levels has a fixed coefficient."""
        return {
            frozenset(factor.names[0] for factor in term)
            for term in self._formula.terms
            if all(f.categorical_column or (f.is_column and self._has_labels(f.text)) for f in term)
        }

    def _get_formula_design(self, terms: Sequence[Term]) -> np.ndarray:
        """Return the fitted rows' design matrix, without the slopes that were appended after planning."""
        slope_columns = {column for term in terms for structure, column in term.factors if structure == "rw2"}
        slope_columns -= {term[0].text for term in self._formula.terms if len(term) == 1}
        design = self._data["design"]
        return design["matrix"][self._is_fitted][:, [name not in slope_columns for name in design["names"]]]

    def _is_spanned_by_design(self, column: str, design: np.ndarray) -> bool:
        """Return True if `design` can give each level of `column` any rate."""
        _, first_rows, codes = np.unique(self._get_fitted_codes(column), True, True)
        by_level = design[first_rows]
        return np.linalg.matrix_rank(by_level[:, (design == by_level[codes]).all(0)]) == len(first_rows)

    def _has_ordered_ages(self, column: str) -> bool:
        """Return True if `column` holds three or more age groups that can be ordered."""
        labels = self._factorize_column(column)[1]
        if len(labels) <= 2 or not labels_0_2.is_age_column(column, labels):
            return False
        is_ordered_categorical = getattr(self._table[column].dtype, "ordered", False)
        return self._is_covariate(column) or is_ordered_categorical or labels_0_2.has_sortable_ages(labels)

    def _is_row_effect(self, term: Term) -> bool:
        """Return True if `term` gives each fitted row an independent effect."""
        has_noise = _STRUCTURES_WITH_NOISE.issuperset(map(self._resolve_structure, term.factors))
        return has_noise and not term.multipliers and self._is_unique_key(term.columns)

    def _is_unique_key(self, columns: Iterable[str]) -> bool:
        return pd.MultiIndex.from_arrays([self._get_fitted_codes(column) for column in columns]).is_unique

    def _resolve_structure(self, factor: _Factor) -> str:
        """Return the name of the fitted structure. On a map without edges, a spatial one is independent."""
        return "iid" if factor.structure in _SPATIAL_STRUCTURES and not self._has_edges else factor.structure

    def _list_hyperparameters(self, term: Term) -> dict[str, Any]:
        """Return the name and default prior of each hyperparameter of `term`, in the order of θ."""
        suffix = f"[{term.name}]" if term.suffix is None else term.suffix
        structures = [self._resolve_structure(factor) for factor in term.factors]
        priors: dict[str, Any] = {} if "corr" in structures else {f"sigma{suffix}": _SCALE_PRIOR}
        occurrences = Counter[str]()
        for structure, column in zip(structures, term.columns, strict=True):
            if structure == "corr":
                labels = self._list_fitted_levels(column)
                priors |= {f"sigma{suffix}[{label!s}]": _SCALE_PRIOR for label in labels}
                priors |= {f"cor{suffix}[{left},{right}]": None for left, right in combinations(labels, 2)}
            elif parameter := _SHAPE_PARAMETERS.get(structure):
                occurrences[parameter] += 1
                ordinal = occurrences[parameter] if occurrences[parameter] > 1 else ""
                priors[f"{parameter}{ordinal}{suffix}"] = _SHAPE_PRIORS[parameter]
        return priors

    def _generate_age_encoders(self, terms: Sequence[Term]) -> Iterator[Record]:
        """Yield the encoder record of each column of age labels that has an ordered structure."""
        columns = [c for term in terms for s, c in term.factors if s not in _UNORDERED_STRUCTURES]
        for column in dict.fromkeys(columns):
            if column not in (self._area_column, self._time_column) and self._has_labels(column):
                labels = self._factorize_column(column)[1]
                if labels_0_2.is_age_column(column, labels) and labels_0_2.has_sortable_ages(labels):
                    ranks = {label: rank for rank, label in enumerate(labels_0_2.sort_age_labels(labels))}
                    yield {"column": column, "scale": "ranks", "positions": ranks}

    def _list_fitted_levels(self, column: str) -> list[Any]:
        """Return the labels of an unordered axis on `column`, with ages from youngest to oldest."""
        labels = self._factorize_column(column)[1]
        if column == self._area_column:
            return labels
        labels = [labels[code] for code in np.unique(self._get_fitted_codes(column)) if code >= 0]
        return labels_0_2.sort_age_labels(labels) if labels_0_2.is_age_column(column, labels) else labels

    def _is_covariate(self, column: str) -> bool:
        if column == self._area_column:
            return False
        return column == self._time_column or is_numeric(self._table[column])

    def _has_labels(self, column: str) -> bool:
        return column in self._table and not is_numeric(self._table[column])

    def _get_fitted_codes(self, column: str) -> np.ndarray:
        return self._factorize_column(column)[0][self._is_fitted]

    def _factorize_column(self, column: str) -> tuple[np.ndarray, list[Any]]:
        """Return each row's level index in `column`, and the level labels."""
        areas, times = self._data["areas"], self._data["times"]
        if column == self._area_column:
            ids = areas["table"].index if areas["id_column"] is None else areas["table"][column]
            return areas["row_areas"], list(ids)
        if column == self._time_column:
            return times["row_times"], list(times["labels"])
        return factorize_sorted(self._table[column].array)
