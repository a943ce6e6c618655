"""The public methods of a fit that return numbers and text, with one module for each subject."""

from collections.abc import Sequence
from copy import replace
from os import PathLike
from pathlib import Path

import pandas as pd

from cenpois_spatial.demography.standards import Standard
from cenpois_spatial.results.estimates.areas import AreasMixin
from cenpois_spatial.results.estimates.base import RunInfo
from cenpois_spatial.results.estimates.checks import ChecksMixin
from cenpois_spatial.results.estimates.draws import DrawsMixin
from cenpois_spatial.results.estimates.life_tables import LifeTablesMixin
from cenpois_spatial.results.estimates.parameters import ParametersMixin
from cenpois_spatial.results.estimates.predictions import PredictionsMixin
from cenpois_spatial.results.estimates.rates import RatesMixin
from cenpois_spatial.results.estimates.trends import TrendsMixin
from cenpois_spatial.results.group_keys import list_by_items
from cenpois_spatial.results.methods import build_methods_paragraph
from cenpois_spatial.results.saving import drop_unused_columns
from cenpois_spatial.results.summary import build_facts, format_summary, format_summary_html
lazy from cenpois_spatial.storage.solutions import write_solution

__all__ = ["Estimates", "RunInfo"]


class Estimates(
    ParametersMixin,
    AreasMixin,
    RatesMixin,
    TrendsMixin,
    LifeTablesMixin,
    PredictionsMixin,
    DrawsMixin,
    ChecksMixin,
):
    """The tables and text of a `Fit`. Plots, reports and result files use only its public members."""

    @property
    def facts(self) -> dict[str, str]:
        """The opening lines of `summary`.

        Returns
        -------
        dict of str to str
            A line of text for each heading, such as "Formula", "Model", "Counts" and "Fit".
        """
        return build_facts(self._solution, self._diagnostics)

    def summary(self) -> str:
        """Return the text that ``print(fit)`` shows.

        Returns
        -------
        str
            The lines of `facts`, followed by the tables `fixed` and `hyper`.
        """
        return format_summary(self.facts, self._build_summary_tables())

    def __repr__(self) -> str:
        return self.summary()

    def _repr_html_(self) -> str:
        return format_summary_html(self.facts, self._build_summary_tables())

    def _build_summary_tables(self) -> dict[str, pd.DataFrame]:
        """Return the non-empty tables of the summary, by title."""
        tables = {"Coefficients (log scale, 95% intervals)": self.fixed, "Hyperparameters": self.hyper}
        return {title: table for title, table in tables.items() if len(table)}

    def methods(self, standard: Standard | None = None) -> str:
        """Return a methods paragraph for a paper.

        Parameters
        ----------
        standard : {"us2000", "who", "esp2013"}, mapping or Series, optional
            The standard population of the paper's age-adjusted rates. By default the paragraph does not
            mention age adjustment.

        Returns
        -------
        str
            One paragraph on the data, the censoring, the model, the priors and the inference.
        """
        return build_methods_paragraph(self._solution, self._diagnostics, standard)

    def save(self, path: str | PathLike[str], *, keep: str | Sequence[str] = ()) -> Path:
        """Write the fit to one file, which `cenpois_spatial.load` opens in this release and every later one.

        The file contains no count for a hidden cell, and only the columns that the model used or that `keep`
        names.

        Parameters
        ----------
        path : str or path-like
            The file to write.
        keep : str or sequence of str, optional
            Further columns of the data to store, for use in `by`.

        Returns
        -------
        Path
            The path of the file.

        Raises
        ------
        DataError
            If `keep` names a column that the data lack.
        """
        problem = drop_unused_columns(self._problem, list_by_items(keep))
        problem = replace(problem, notes=problem.notes | {"seconds": self._diagnostics["seconds"]})
        output_path = Path(path).expanduser()
        write_solution(output_path, replace(self._solution, problem=problem))
        return output_path
