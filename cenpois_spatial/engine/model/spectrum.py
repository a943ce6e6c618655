"""A small approximation to the spectrum of a large precision matrix.

The priors need Σ log(eigenvalue + shift) as a function of the shift. That function is so smooth that a few
eigenvalues with multiplicities, fitted to a few sparse log determinants and traces, reproduce it everywhere.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.optimize import nnls

# The eigenvalues are chosen from a geometric grid of this size.
_CANDIDATE_COUNT = 120
_MAX_ITERATIONS = 50 * _CANDIDATE_COUNT
# The first shift is this multiple of the smallest candidate.
_FIRST_SHIFT_FACTOR = 8
_MIN_SHIFT_COUNT = 3


@dataclass(frozen=True)
class Spectrum:
    """Eigenvalues with positive multiplicities, which need not be integers."""

    eigenvalues: np.ndarray
    multiplicity: np.ndarray

    @classmethod
    def from_moments(
        cls,
        moments: dict[int, float],
        max_eigenvalue: float,
        compute_log_det: Callable[[float], float],
        max_shift_ratio: float,
        last_shift_fraction: float,
    ) -> Spectrum:
        """Return the spectrum that best matches the moments and log determinants, by least squares.

        Parameters
        ----------
        moments : dict
            Σ eigenvalueᵏ, for k = -1, 0, 1 and 2.
        max_eigenvalue : float
            An upper bound on the eigenvalues.
        compute_log_det : callable
            A function of the shift that returns Σ log(1 + shift / eigenvalue).
        max_shift_ratio : float
            The largest ratio between consecutive shifts.
        last_shift_fraction : float
            The last shift, as a fraction of `max_eigenvalue`.
        """
        min_eigenvalue = 1 / moments[-1]
        candidates = np.geomspace(min_eigenvalue, max_eigenvalue, _CANDIDATE_COUNT)
        first_shift, last_shift = _FIRST_SHIFT_FACTOR * min_eigenvalue, max_eigenvalue * last_shift_fraction
        step_count = int(np.log(max(last_shift / first_shift, 1.0)) / np.log(max_shift_ratio)) + 1
        shifts = np.geomspace(
            first_shift, max(last_shift, 2 * first_shift), max(step_count + 1, _MIN_SHIFT_COUNT)
        )
        targets = np.array([*moments.values(), *map(compute_log_det, shifts)])
        basis = np.vstack([candidates ** np.c_[list(moments)], np.log1p(shifts[:, None] / candidates)])
        basis /= targets[:, None]
        norms = np.linalg.norm(basis, axis=0)
        multiplicity = nnls(basis / norms, np.ones(len(targets)), maxiter=_MAX_ITERATIONS)[0] / norms
        return cls(candidates[multiplicity > 0], multiplicity[multiplicity > 0])
