"""The result of fitting a model: its estimates, with methods that plot them and write them to files."""

from collections.abc import Hashable, Sequence
from os import PathLike
from pathlib import Path

import pandas as pd
lazy from matplotlib.axes import Axes
lazy from matplotlib.figure import Figure

from cenpois_spatial.demography.standards import Standard
from cenpois_spatial.outputs.options import MapOptions, ReportOptions, WriteOptions
from cenpois_spatial.results.estimates import Estimates
from cenpois_spatial.results.group_keys import By
from cenpois_spatial.results.sampler import Seed

# These modules import Matplotlib, which is slow to load.
lazy from cenpois_spatial.outputs.files.writer import write_fit
lazy from cenpois_spatial.outputs.plots import charts, fit_charts, fit_maps
lazy from cenpois_spatial.outputs.report.explore import InteractiveMap, build_interactive_map
lazy from cenpois_spatial.outputs.report.writer import write_report


class Fit(Estimates):
    """A fitted model, as `fit_file`, `fit_spatial`, `fit_regression` and `load` return it.

    A fit is immutable, and every table that it returns is a copy. A summary table has the posterior `mean`,
    `sd` and `median`, and an equal-tailed 95% interval from `lower` to `upper`. A table's `attrs` hold the
    label and other metadata that `plot` uses.
    """

    def plot(
        self,
        what: str | pd.DataFrame | pd.Series = "rr",
        ax: Axes | None = None,
        *,
        age: str | None = None,
        standard: Standard | None = None,
        time: Hashable | Sequence[Hashable] = None,
        cause: Hashable = None,
        title: str | None = None,
        label: str | None = None,
        limits: tuple[float, float] | None = None,
    ) -> Axes:
        """Draw a map of a named quantity, or of any table that is indexed by area.

        Parameters
        ----------
        what : str, DataFrame or Series, default "rr"
            "rr", "rate", "adjusted", "residual", "exceedance", "uncertainty", "hidden", or a column of
            `areas`. With time, also "period_rr", "period_exceedance", "change" or "rise". For a table, or one
            column of it, each combination of the index levels other than the area gets a panel.
        ax : Axes, optional
            The axes to draw a single map on. By default a new figure is created.
        age : str, optional
            The age column, for adjusted rates. For "adjusted" it defaults to the stratum that holds ages.
        standard : {"us2000", "who", "esp2013"}, mapping or Series, optional
            The standard population of adjusted rates. The default is "us2000".
        time : time label or list of time labels, optional
            The times to draw, or ``(start, end)`` for "change" and "rise". By default each time gets a panel;
            with `ax`, or with panels for causes or groups, the default is the last time with data.
        cause : label, optional
            The one outcome to draw. By default each outcome gets a panel.
        title : str, optional
            The heading, printed literally. By default it is the fit's own title, if any, which "" removes.
        label : str, optional
            The text of the legend.
        limits : (float, float), optional
            The ends of a continuous colour scale. A scale of ratios or differences stays centred.

        Returns
        -------
        Axes
            The first panel.

        Raises
        ------
        DataError
            If the fit has no geometry, or has no results for `what`, `time` or `cause`.
        """
        options = MapOptions(time=time, cause=cause, title=title, label=label, limits=limits)
        return fit_maps.plot_map(self, what, ax, age, standard, options)

    def plot_raw(
        self,
        time: Hashable | Sequence[Hashable] = None,
        *,
        cause: Hashable = None,
        title: str | None = None,
        label: str | None = None,
        limits: tuple[float, float] | None = None,
    ) -> Figure:
        """Draw a map of `raw_risks` beside a map of the modelled relative risks, on one colour scale.

        An area with a hidden count is grey on the map of raw risks.

        Parameters
        ----------
        time : time label or list of time labels, optional
            The times to draw. The default is the last time with data.
        cause : label, optional
            The one outcome to draw. By default each outcome gets a pair of maps.
        title : str, optional
            The heading, printed literally. By default it is the fit's own title, if any, which "" removes.
        label : str, optional
            The text of the legend.
        limits : (float, float), optional
            The ends of a continuous colour scale. A scale of ratios or differences stays centred.

        Returns
        -------
        Figure
            The new figure.

        Raises
        ------
        DataError
            If the fit has no geometry, or has no results for `time` or `cause`.
        """
        options = MapOptions(time=time, cause=cause, title=title, label=label, limits=limits)
        return fit_maps.plot_raw_risks(self, options)

    def plot_trend(
        self,
        by: By = None,
        ax: Axes | None = None,
        *,
        age: str | None = None,
        standard: Standard = "us2000",
        forecast: int = 0,
    ) -> Axes:
        """Draw the rate over time with its 95% band, for the region or for each group.

        Parameters
        ----------
        by : str, Series, mapping or a list of these, optional
            The groups, as in `rates`, of which there may be up to 20. By default the region is drawn.
        ax : Axes, optional
            The axes to draw on. By default a new figure is created.
        age : str, optional
            The age column to standardise over. By default the rates are crude.
        standard : {"us2000", "who", "esp2013"}, mapping or Series, default "us2000"
            The standard population, or a weight for each age group. It requires `age`.
        forecast : int, default 0
            The number of future times to add.

        Returns
        -------
        Axes
            The axes of the chart.

        Raises
        ------
        DataError
            If the fit has no time column.
        """
        return fit_charts.plot_trend(self, by, ax, age, standard, forecast)

    def plot_coefficients(self, ax: Axes | None = None) -> Axes:
        """Draw a forest plot of `labelled_ratios`: posterior medians with 95% intervals.

        Parameters
        ----------
        ax : Axes, optional
            The axes to draw on. By default a new figure is created.

        Returns
        -------
        Axes
            The axes of the plot.

        Raises
        ------
        DataError
            If `labelled_ratios` is empty.
        """
        return fit_charts.plot_coefficients(self, ax)

    def plot_effect(
        self,
        name: str,
        ax: Axes | None = None,
        *,
        time: Hashable | Sequence[Hashable] = None,
        cause: Hashable = None,
        title: str | None = None,
        label: str | None = None,
        limits: tuple[float, float] | None = None,
    ) -> Axes:
        """Draw the exponentiated effect of a latent term or a covariate.

        An effect by area is drawn as a map, one on an ordered axis as a curve with its 95% band, and any
        other as a forest plot.

        Parameters
        ----------
        name : str
            A key of `effects`.
        ax : Axes, optional
            The axes to draw on. By default a new figure is created.
        time, cause : label, optional
            The panels to draw, as in `plot`. Only for a map.
        title : str, optional
            The heading, printed literally.
        label : str, optional
            The text of the legend. Only for a map.
        limits : (float, float), optional
            The ends of the colour scale. Only for a map.

        Returns
        -------
        Axes
            The axes of the plot, or the first panel of a map.

        Raises
        ------
        DataError
            If `name` is not a key of `effects`, or an option for maps is given for a curve or a forest plot.
        """
        options = MapOptions(time=time, cause=cause, title=title, label=label, limits=limits)
        return fit_charts.plot_effect(self, name, ax, options)

    def plot_priors(self) -> Figure:
        """Draw each hyperparameter's prior and posterior densities, from `hyper_densities`.

        Returns
        -------
        Figure
            A new figure, with one panel per hyperparameter.

        Raises
        ------
        DataError
            If the model has no hyperparameters.
        """
        return fit_charts.plot_priors(self)

    def plot_residuals(self, seed: Seed = 0) -> Figure:
        """Draw the `residuals` against normal quantiles, and against each row's predicted count.

        Parameters
        ----------
        seed : int, Generator or None, default 0
            The seed of the residuals' randomisation.

        Returns
        -------
        Figure
            A new figure with the two plots.
        """
        return charts.plot_residuals(self.residual_table(seed))

    def explore(self, title: str | None = None) -> InteractiveMap:
        """Return the report's interactive map, for display in a notebook.

        Parameters
        ----------
        title : str, optional
            The heading of the map.

        Returns
        -------
        InteractiveMap
            An object that a notebook renders as HTML. Its ``save(path)`` writes it as a web page.
        """
        return build_interactive_map(self, title)

    def report(
        self,
        path: str | PathLike[str],
        *,
        title: str | None = None,
        age: str | None = None,
        standard: Standard | None = None,
        forecast: int = 0,
    ) -> Path:
        """Write a self-contained HTML report: the map, areas, trends, groups, checks and methods.

        Parameters
        ----------
        path : str or path-like
            The file to write.
        title : str, optional
            The heading of the results.
        age : str, optional
            The age column, for age-adjusted rates. It defaults to the stratum that holds ages, if any.
        standard : {"us2000", "who", "esp2013"}, mapping or Series, optional
            The standard population, or a weight for each age group. The default is "us2000".
        forecast : int, default 0
            The number of future times to include.

        Returns
        -------
        Path
            The path of the report.
        """
        output_path = Path(path).expanduser()
        write_report(
            self, output_path, ReportOptions(title=title, age=age, standard=standard, forecast=forecast)
        )
        return output_path

    def write(
        self,
        folder: str | PathLike[str],
        *,
        force: bool = False,
        title: str | None = None,
        age: str | None = None,
        standard: Standard | None = None,
        forecast: int = 0,
        save: bool = False,
    ) -> list[Path]:
        """Write the result tables, the map and the report to a directory, as ``cenpois fit`` does.

        Parameters
        ----------
        folder : str or path-like
            The output directory.
        force : bool, default False
            Whether to replace earlier results in `folder`.
        title : str, optional
            The heading of the results.
        age : str, optional
            The age column, for age-adjusted rates. It defaults to the stratum that holds ages, if any.
        standard : {"us2000", "who", "esp2013"}, mapping or Series, optional
            The standard population, or a weight for each age group. The default is "us2000".
        forecast : int, default 0
            The number of future times to include.
        save : bool, default False
            Whether also to write the file of `save`.

        Returns
        -------
        list of Path
            The paths of the files written.

        Raises
        ------
        DataError
            If `folder` contains earlier results and `force` is False, or it cannot be written.
        """
        options = WriteOptions(title=title, age=age, standard=standard, forecast=forecast, save=save)
        return write_fit(self, Path(folder).expanduser(), options, force=force)
