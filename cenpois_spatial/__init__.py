"""Disease maps from suppressed counts."""

from cenpois_spatial._version import __version__ as __version__

# Lazy imports load each module on first use, so that importing the package loads no other library.
lazy from cenpois_spatial.analyses.comparison.compare import compare_methods
lazy from cenpois_spatial.analyses.comparison.mcmc import fit_mcmc
lazy from cenpois_spatial.analyses.comparison.mle import fit_mle
lazy from cenpois_spatial.analyses.comparison.pooling import pool
lazy from cenpois_spatial.analyses.comparison.sae import sae_impute, sae_predict
lazy from cenpois_spatial.analyses.comparison.simulation import simulation_study
lazy from cenpois_spatial.analyses.comparison.spatial_study import spatial_study
lazy from cenpois_spatial.api import fit_regression, fit_spatial, icar_precision
lazy from cenpois_spatial.dataset.simulation import simulate_counties
lazy from cenpois_spatial.engine.model.likelihoods import Likelihood
lazy from cenpois_spatial.errors import ConvergenceError, DataError, DataWarning
lazy from cenpois_spatial.exposure.census.estimates import us_population
lazy from cenpois_spatial.fit import Fit
lazy from cenpois_spatial.geography.counties import us_counties
lazy from cenpois_spatial.geography.fips import recode_counties
lazy from cenpois_spatial.loading import load
lazy from cenpois_spatial.many import fit_many
lazy from cenpois_spatial.outputs.plots.panels import plot_panels
lazy from cenpois_spatial.periods.parser import period_length
lazy from cenpois_spatial.pipeline.fitting import fit_file
lazy from cenpois_spatial.pipeline.wonder import read_wonder, read_wonder_totals
lazy from cenpois_spatial.readers.tables import read_map, read_table
lazy from cenpois_spatial.results.model_choice import compare_fits

__all__ = [
    "ConvergenceError",
    "DataError",
    "DataWarning",
    "Fit",
    "Likelihood",
    "compare_fits",
    "compare_methods",
    "fit_file",
    "fit_many",
    "fit_mcmc",
    "fit_mle",
    "fit_regression",
    "fit_spatial",
    "icar_precision",
    "load",
    "period_length",
    "plot_panels",
    "pool",
    "read_map",
    "read_table",
    "read_wonder",
    "read_wonder_totals",
    "recode_counties",
    "sae_impute",
    "sae_predict",
    "simulate_counties",
    "simulation_study",
    "spatial_study",
    "us_counties",
    "us_population",
]
