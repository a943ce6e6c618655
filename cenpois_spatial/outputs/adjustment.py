"""The age adjustment and the reference groups that plots, reports and result files use."""

from dataclasses import dataclass
from typing import Any

from cenpois_spatial.demography.standards import Standard
from cenpois_spatial.errors import DataError
from cenpois_spatial.results.estimates import Estimates

DEFAULT_STANDARD = "us2000"


@dataclass(frozen=True)
class AgeAdjustment:
    """The `age` and `standard` arguments of a fit's rate tables. The defaults give crude rates."""

    age: str | None = None
    standard: Standard = DEFAULT_STANDARD
    error: DataError | None = None
    """The reason that rates are crude although the fit has an age column."""

    @property
    def is_applied(self) -> bool:
        """Whether rates are age-adjusted."""
        return self.age is not None


def is_default_standard(standard: Standard | None) -> bool:
    """Return True if `standard` is None or names the default standard population."""
    return standard is None or (isinstance(standard, str) and standard == DEFAULT_STANDARD)


def resolve_age_adjustment(fit: Estimates, age: str | None, standard: Standard | None) -> AgeAdjustment:
    """Return the adjustment given by the arguments, else by the fit's notes, else by its age column.

    If the adjustment fails, raise its `DataError` when `age` or `standard` requested it. Otherwise fall
    back to crude rates, with the error in the result.
    """
    is_requested = age is not None or not is_default_standard(standard)
    recorded = fit.diagnostics.get("adjustment", {})
    if age is None:
        age = recorded.get("age", fit.study.age_column)
    if standard is None:
        standard = recorded.get("standard", DEFAULT_STANDARD)
    if age is None and not is_requested:
        return AgeAdjustment()
    try:
        fit.rates(age=age, standard=standard)
    except DataError as error:
        if is_requested:
            raise
        return AgeAdjustment(error=error)
    return AgeAdjustment(age, standard)


def find_reference_group(fit: Estimates, stratum: str) -> Any:
    """Return the level of `stratum` with the largest exposure, with which the other levels are compared."""
    return fit.table(stratum)["exposure"].idxmax()
