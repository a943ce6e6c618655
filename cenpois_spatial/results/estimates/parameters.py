"""The methods of a fit that summarise its coefficients, hyperparameters and latent terms."""

from functools import cached_property

import pandas as pd

from cenpois_spatial.engine.inference.marginals import quantiles
from cenpois_spatial.results.coefficients import label_rate_ratios
from cenpois_spatial.results.densities import compute_hyper_densities
from cenpois_spatial.results.effects import Effects
from cenpois_spatial.results.estimates.base import FitBase
from cenpois_spatial.results.measures import build_summary_table
from cenpois_spatial.results.term_labels import build_hyper_labels


class ParametersMixin(FitBase):
    """Posterior summaries of the model's parameters."""

    @property
    def fixed(self) -> pd.DataFrame:
        """The fixed-effect coefficients, on the log scale, or the logit scale for binomial counts.

        Returns
        -------
        DataFrame
            The posterior `mean`, `sd`, `lower`, `median` and `upper`, per unit of each covariate. It is
            indexed by coefficient name, such as "Intercept" or "sex[T.Male]".
        """
        return build_summary_table(
            quantiles.compute_summary(self._coefficient_quantiles), self._problem.design.names
        )

    @property
    def rate_ratios(self) -> pd.DataFrame:
        """The exponentiated coefficients: rate ratios, or odds ratios for binomial counts.

        Returns
        -------
        DataFrame
            The posterior `mean`, `sd`, `lower`, `median` and `upper` of exp(β), indexed as `fixed` is.
        """
        statistics = quantiles.compute_exp_summary(self._coefficient_quantiles)
        return build_summary_table(statistics, self._problem.design.names)

    @property
    def labelled_ratios(self) -> pd.DataFrame:
        """The rate ratios that can be interpreted on their own, with descriptive labels.

        Returns
        -------
        DataFrame
            The rows of `rate_ratios` other than the intercept, spline bases and the linear parts of smooth
            terms. It is indexed by labels such as "sex: Male vs Female".
        """
        return label_rate_ratios(self._solution, self.rate_ratios)

    @property
    def hyper(self) -> pd.DataFrame:
        """The hyperparameters.

        Returns
        -------
        DataFrame
            The posterior `mean`, `sd`, `lower`, `median` and `upper`. It is indexed by name, such as "sigma"
            for the standard deviation of the area effects, and "phi" for their spatial share of variance.
        """
        names = [hyper.name for hyper in self._posterior.model.hypers]
        return build_summary_table(self._hyper_statistics.copy(), names)

    @property
    def hyper_labels(self) -> dict[str, str]:
        """Plain-language labels of the hyperparameters.

        Returns
        -------
        dict of str to str
            A label such as "Spread between areas (sigma)" for each name in the index of `hyper`.
        """
        return build_hyper_labels(self._solution)

    @property
    def hyper_densities(self) -> dict[str, pd.DataFrame]:
        """The prior and posterior densities of the hyperparameters.

        Returns
        -------
        dict of str to DataFrame
            For each name in the index of `hyper`, a table with an ascending grid in the column `value`, and
            the densities at those values in `prior` and `posterior`.
        """
        return compute_hyper_densities(self._posterior)

    @property
    def terms(self) -> list[str]:
        """The names of the latent terms.

        Returns
        -------
        list of str
            Keys of `effects`, such as "bym2(fips)". They include the terms that `departures` added.
        """
        return [plan.name for plan in self._solution.latent.plans]

    @cached_property
    def effects(self) -> Effects:
        """The effects of the latent terms and the covariates, on the scale of the linear predictor.

        Returns
        -------
        Effects
            A mapping from each name in `terms`, and each covariate, to a table of the posterior `mean`,
            `sd`, `lower`, `median` and `upper` at its levels or values. A covariate's effect is the sum of
            its fixed and smooth parts.
        """
        return Effects(self._solution)

    @property
    def predictor(self) -> pd.DataFrame:
        """The linear predictor η: the log count per unit of exposure, or the logit for binomial counts.

        Returns
        -------
        DataFrame
            The posterior `mean`, `sd`, `lower`, `median` and `upper`, on the index of the data. A row that
            was neither fitted nor predicted has NaN.
        """
        return build_summary_table(self._predictor_statistics.copy(), self._problem.input_index.copy())
