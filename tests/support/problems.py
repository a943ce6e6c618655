"""Build a `Problem` from the keyword arguments of the fitting functions, without fitting it."""

from cenpois_spatial.dataset import prepare
from cenpois_spatial.dataset.spec import DataSpec


def prepare_spatial(gdf, formula, *, data=None, trials=False, needs_graph=True, **options):
    """Return the `Problem` that `fit_spatial` would fit."""
    spec = DataSpec(formula=formula, **options)
    return prepare.prepare_spatial(gdf, data, spec, is_binomial=trials, needs_graph=needs_graph)


def prepare_regression(data, formula, *, trials=False, **options):
    """Return the `Problem` that `fit_regression` would fit."""
    return prepare.prepare_regression(data, DataSpec(formula=formula, **options), is_binomial=trials)
