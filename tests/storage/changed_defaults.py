"""Simulation of a later release in which every default that fitting applies is different."""

from cenpois_spatial.dataset.formula import LatentFactor
from cenpois_spatial.engine.model.priors import Priors
from cenpois_spatial.engine.model.structures.independent import Independent
from cenpois_spatial.terms import latent, solution
from cenpois_spatial.terms.axes import ROW_COLUMN, position_encoder, unordered
from cenpois_spatial.terms.term_plan import TermPlan

OTHER_TERM = TermPlan("other", (LatentFactor(Independent.name, ROW_COLUMN),))


def change_model_defaults(monkeypatch):
    """Replace the planned terms, the default priors, the coefficients' prior mean and the order of ages."""
    get_prior = Priors.resolve_prior
    other_defaults = {(1.0, 0.01): (0.05, 0.01), (0.5, 0.5): (0.9, 0.1), 10.0: 0.1, 2.0: 30.0}
    monkeypatch.setattr(
        Priors,
        get_prior.__name__,
        lambda self, name, default: get_prior(self, name, other_defaults.get(default)),
    )
    monkeypatch.setattr(latent, "plan_terms", lambda problem, spec: [OTHER_TERM])
    monkeypatch.setattr(latent, "plan_departures", lambda problem, spec, terms: [])
    monkeypatch.setattr(
        solution,
        "_compute_coefficient_prior_mean",
        lambda problem, likelihood: 0 * problem.design.intercept_weights,
    )
    monkeypatch.setattr(position_encoder, "argsort_ages", lambda labels: list(range(len(labels))))
    monkeypatch.setattr(unordered, "argsort_if_ages", lambda column, labels: range(len(labels))[::-1])
