"""Model selection criteria."""

import numpy as np

from cenpois_spatial.dataset.problem import Problem
from cenpois_spatial.engine.inference.scores import Scores
from cenpois_spatial.results.summary import format_count

CRITERION_DESCRIPTIONS = {
    "log_evidence": "Log probability of the data under the model; higher is better",
    "elpd_loo": "Log probability of each count given the others, summed; higher is better",
    "elpd_loo_se": "Its standard error",
    "waic": "Widely applicable information criterion; lower is better",
    "dic": "Deviance information criterion; lower is better",
    "effective_parameters": "How many parameters the model uses, in effect",
}
# The factor that converts a log probability to the deviance scale.
DEVIANCE_FACTOR = -2


class Criteria(dict[str, float]):
    """The model selection criteria by name. `Fit.criteria` returns it, and lists the keys.

    Attributes
    ----------
    scores : str
        A sentence that gives the numbers of published and hidden counts that were scored.
    """

    scores: str

    def __repr__(self) -> str:
        lines = [
            f"{name:<21}{value:>11,.1f}  {CRITERION_DESCRIPTIONS.get(name, '')}"
            for name, value in self.items()
        ]
        return "\n".join([*lines, self.scores])


def compute_criteria(problem: Problem, scores: Scores, log_evidence: float) -> Criteria:
    """Return the criteria, by summing the rows' log predictive probabilities in `scores`."""
    criteria = Criteria(
        log_evidence=log_evidence,
        elpd_loo=float(scores.loo.sum()),
        elpd_loo_se=compute_sum_standard_error(scores.loo[scores.is_scored]),
        waic=DEVIANCE_FACTOR * float(scores.waic.sum()),
        dic=DEVIANCE_FACTOR * float(scores.dic.sum()),
        effective_parameters=float(scores.effective_parameters),
    )
    criteria.scores = _describe_scored_rows(problem)
    return criteria


def _describe_scored_rows(problem: Problem) -> str:
    text = f"Scored: {format_count(int(problem.is_exact.sum()), 'published count')}"
    if hidden_count := int(problem.is_hidden.sum()):
        text += f", and {format_count(hidden_count, 'hidden count')} by the probability of the interval"
    text += "."
    if problem.totals is not None:
        text += " The totals inform these predictions, but only log_evidence scores them."
    return text


def compute_sum_standard_error(values: np.ndarray) -> float:
    """Return the standard error of the sum of n independent `values`: √(n × their sample variance)."""
    return float(np.sqrt(len(values) * values.var(ddof=1))) if len(values) > 1 else 0.0
