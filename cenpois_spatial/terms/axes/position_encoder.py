"""Conversion of a column's values to numeric positions, and their standardisation."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, Self

import numpy as np

from cenpois_spatial._utils.columns import is_numeric, to_float_array
from cenpois_spatial.dataset.problem import Problem
from cenpois_spatial.demography.ages import argsort_ages, is_age_column
from cenpois_spatial.engine.model.structures.independent import Independent
from cenpois_spatial.engine.model.structures.spatial import Bym2, Icar
from cenpois_spatial.errors import DataError, format_values
from cenpois_spatial.periods.axis import build_time_axis
from cenpois_spatial.terms.axes.lookup import get_column_codes, get_column_role

# Positions of labels are rounded to this many decimals, so that equal times compare equal.
_POSITION_DECIMALS = 9
# A column is constant if its range is at most this fraction of its largest magnitude.
_CONSTANT_TOLERANCE = 1e-12


@dataclass(frozen=True)
class PositionEncoder:
    """A mapping from the values of `column` to positions on a line."""

    column: str
    scale: Literal["numbers", "times", "ranks"]
    """The meaning of a position: the value itself, a time, or the rank of an age or an ordered category."""
    label_positions: Mapping[Any, float] = field(default_factory=dict)
    """The position of each label in the fitted table. It is empty on the scale "numbers"."""

    @classmethod
    def from_problem(cls, problem: Problem, column: str) -> Self:
        """Infer the order of `column`. Raise `DataError` if it has none."""
        role = get_column_role(problem, column)
        if role == "area":
            raise DataError(
                f"Areas have no order. Write {Icar.name}({column}), {Bym2.name}({column}) or "
                f"{Independent.name}({column}).",
                code="unordered_column",
            )
        if role == "time" and problem.times is not None:
            times = problem.times
            return cls(column, "times", dict(zip(times.labels, times.positions.tolist(), strict=True)))
        if is_numeric(problem.table[column]):
            return cls(column, "numbers")

        labels = list(get_column_codes(problem, column)[1])
        if is_age_column(column, labels) and (age_order := argsort_ages(labels)):
            return cls(column, "ranks", {labels[index]: rank for rank, index in enumerate(age_order)})
        if (time_axis := build_time_axis(labels, column)) is not None:
            return cls(column, "times", dict(zip(labels, time_axis.positions.tolist(), strict=True)))
        if getattr(problem.table[column].dtype, "ordered", False):
            return cls(column, "ranks", {label: rank for rank, label in enumerate(labels)})
        raise DataError(
            f"A smooth term needs the order of {column!r} ({format_values(labels, 3)}), whose values are not "
            f"numbers, ages or times. Make it an ordered pd.Categorical, or write "
            f"{Independent.name}({column}).",
            code="unordered_column",
        )

    @property
    def is_numeric(self) -> bool:
        """True if the positions are the column's values, as for a continuous covariate."""
        return self.scale == "numbers"

    def encode_rows(self, problem: Problem) -> tuple[np.ndarray, dict[float, Any]]:
        """Return each row's position (NaN if missing) and, for a column of labels, each position's label."""
        if self.is_numeric:
            return to_float_array(problem.table[self.column].array), {}
        codes, labels = get_column_codes(problem, self.column)
        label_positions = self.label_positions
        if new_labels := [label for label in labels if label not in label_positions]:
            label_positions = {**label_positions, **self._locate_new_labels(new_labels)}
        positions = np.array([label_positions[label] for label in labels], float).round(_POSITION_DECIMALS)
        return np.append(positions, np.nan)[codes], dict(zip(positions.tolist(), labels, strict=True))

    def _locate_new_labels(self, labels: Sequence[Any]) -> dict[Any, float]:
        """Return the positions of `labels`, which the fitted table lacks. Only times can be located.

        The result is relative to the last fitted time, so it agrees with a saved fit's `label_positions`
        even if the parser's origin is not that of the release that saved it.
        """
        time_axis = (
            build_time_axis(list(self.label_positions), self.column) if self.scale == "times" else None
        )
        if time_axis is None:
            raise DataError(
                f"{format_values(labels)} has no position in the fitted order of {self.column!r}.",
                code="unknown_level",
            )
        last_label = max(self.label_positions, key=self.label_positions.__getitem__)
        last_position, *positions = time_axis.locate_labels([last_label, *labels])
        offset = self.label_positions[last_label] - last_position
        return {label: position + offset for label, position in zip(labels, positions, strict=True)}


class EncoderCache(dict[str, PositionEncoder]):
    """Encoders by column name. A missing one is inferred from `problem` on first access."""

    def __init__(self, problem: Problem, encoders: Mapping[str, PositionEncoder]) -> None:
        super().__init__(encoders)
        self._problem = problem

    def __missing__(self, column: str) -> PositionEncoder:
        return self.setdefault(column, PositionEncoder.from_problem(self._problem, column))


def is_orderable(problem: Problem, column: str) -> bool:
    """Return True if `column` holds numbers, times, ages or ordered categories."""
    try:
        PositionEncoder.from_problem(problem, column)
    except DataError:
        return False
    return True


@dataclass(frozen=True)
class Multiplier:
    """A column that multiplies a term, as (position − `centre`) / `sd`."""

    encoder: PositionEncoder
    mean: float
    """The mean position of the fitted rows, which replaces a missing value."""
    centre: float
    sd: float

    @classmethod
    def from_problem(cls, problem: Problem, encoder: PositionEncoder) -> Self:
        """Standardise the encoder's column over the fitted rows. A 0/1 column is left unscaled."""
        positions = encoder.encode_rows(problem)[0][problem.is_fitted]
        if np.ptp(positions) <= _CONSTANT_TOLERANCE * np.abs(positions).max():
            raise DataError(
                f"{encoder.column!r} is the same in every fitted row, so its slope cannot be estimated.",
                code="constant_covariate",
            )
        mean = float(positions.mean())
        if encoder.is_numeric and np.isin(positions, (0, 1)).all():
            return cls(encoder, mean, centre=0.0, sd=1.0)
        return cls(encoder, mean, centre=mean, sd=float(positions.std()))

    def compute_values(self, problem: Problem) -> np.ndarray:
        """Return the standardised value for each row of `problem`."""
        positions = self.encoder.encode_rows(problem)[0]
        return (np.where(np.isfinite(positions), positions, self.mean) - self.centre) / self.sd
