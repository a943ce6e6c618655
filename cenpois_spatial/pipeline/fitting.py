"""The public function `fit_file`."""

from collections.abc import Mapping, Sequence
from os import PathLike
from typing import Any

import pandas as pd

from cenpois_spatial._utils.files import File
from cenpois_spatial.dataset.spec import Bound
from cenpois_spatial.demography.standards import Standard
from cenpois_spatial.engine.model.likelihoods import Likelihood
from cenpois_spatial.fit import Fit
from cenpois_spatial.geography.states import States
from cenpois_spatial.pipeline.fits import Fits
from cenpois_spatial.pipeline.job import Job
from cenpois_spatial.pipeline.options import FileOptions

type TableSource = File | pd.DataFrame


def fit_file(
    path: TableSource,
    *,
    formula: str | None = None,
    area: str | None = None,
    population: str | None = None,
    expected: str | None = None,
    exposure_unit: str = "auto",
    where: Mapping[str, Any] | str | Sequence[str] | None = None,
    without: Mapping[str, Any] | None = None,
    states: States | None = None,
    censoring: tuple[Bound, Bound] | None = None,
    blank: str | tuple[float, float] | None = None,
    markers: Mapping[Any, Any] | None = None,
    absent: str | tuple[float, float] | None = None,
    population_file: TableSource | None = None,
    period: str | int | None = None,
    covariates: TableSource | None = None,
    totals: TableSource | Sequence[TableSource] | None = None,
    no_totals: bool = False,
    map: TableSource | None = None,
    map_area: str | None = None,
    layer: str | None = None,
    cut_map: bool = False,
    encoding: str | None = None,
    sheet: str | None = None,
    decimal: str | None = None,
    strata: str | Sequence[str] | None = None,
    time: str | None = "auto",
    spatial: str | None = "bym2",
    graph: Any = None,
    temporal: str | None = "rw1",
    interaction: str | None = "auto",
    departures: str | None = "auto",
    family: str | type[Likelihood] = "poisson",
    per: float | None = None,
    priors: Mapping[str, Any] | None = None,
    title: str | None = None,
    age: str | None = None,
    standard: Standard | TableSource | None = None,
    by: str | Sequence[str] | None = None,
    workers: int | None = None,
    scheduler: Any = None,
    progress: bool | str = "auto",
    out: str | PathLike[str] | None = None,
    force: bool = False,
    forecast: int = 0,
    save: bool = False,
) -> Fit | Fits:
    """Fit a CDC WONDER export or another table of counts, as `cenpois fit` does.

    It finds the columns, the map, the populations, the strata and the times. What it inferred and decided
    is in the fit's summary, methods paragraph and report. Column names are matched in any letter case.

    Parameters
    ----------
    path : path, open file or DataFrame
        The counts. Every other argument that takes a file accepts the same three forms.
    formula : str, optional
        Such as ``"deaths ~ age + rw2(poverty)"``. Default: the count on its strata and any `covariates`.
    area : str, optional
        The column of area ids. Default: the codes or names of US counties or states.
    population, expected : str, optional
        The column of exposure, where its name does not show it.
    exposure_unit : {"auto", "people", "person_years", "other"}
        The unit of the populations, as in `fit_spatial`.
    where, without : dict, optional
        The rows to keep and to drop, such as ``{"Sex": "Female"}`` or ``{"Year": [2020, 2021]}``.
    states : str or sequence of str, optional
        The states to keep, such as ``["OH", "PA"]``.
    censoring, blank, markers, absent : optional
        What hidden, empty and absent cells mean, as in `fit_spatial`.
    population_file : path, open file or DataFrame, optional
        Populations for the rows that lack them. Default: the Census Bureau's, for US counties and states.
    period : str, optional
        The time that the counts cover, such as ``"2018-2022"``, where the file does not state it.
    covariates : path, open file or DataFrame, optional
        Columns to join by area, and by year if the file has one.
    totals : path, open file, DataFrame or a list of these, optional
        Coarser tables of the same events, whose counts include the hidden cells.
    no_totals : bool, default False
        Whether to ignore an export's own Total rows.
    map : path, open file or GeoDataFrame, optional
        The areas' outlines. Default: the bundled US counties.
    map_area, layer : str, optional
        The column of ids and the layer of `map`, where they cannot be inferred.
    cut_map : bool, default False
        Whether to map only the areas that have rows.
    encoding, sheet, decimal : str, optional
        The text encoding, the workbook's sheet and the decimal mark, as in `read_table`.
    strata : str or sequence of str, optional
        The columns that expected counts are standardised by. Default: ages, sexes, races and origins.
    time : str or None, default "auto"
        The time column. "auto" takes the finest that varies, and None pools the times.
    spatial, graph, temporal, interaction, departures, family, per, priors : optional
        The model, as in `fit_spatial`.
    title : str, optional
        The title of the map and the report.
    age : str, optional
        The column of age groups, where its name and values do not show it.
    standard : str, dict, Series or file, optional
        The standard population of age-adjusted rates: "us2000" (the default), "who", "esp2013", or weights
        by age group.
    by : str or sequence of str, optional
        The columns whose groups are fitted separately, as by `fit_many`.
    workers : int, optional
        With `by`, the number of local processes. Default: one for each core.
    scheduler : str or distributed.Client, optional
        With `by`, a Dask cluster to run the fits on.
    progress : bool or "auto"
        Whether to show a progress bar. "auto" shows one once the work passes two seconds.
    out : path, optional
        A directory to write the results to, as `Fit.write` does.
    force, forecast, save : optional
        With `out`, the arguments of `Fit.write`.

    Returns
    -------
    Fit or Fits
        The fit; or with `by`, the mapping of fits that `fit_many` returns.

    Raises
    ------
    DataError
        For invalid or ambiguous input.
    ConvergenceError
        If inference does not converge.
    """
    options = FileOptions.from_arguments(
        path,
        formula=formula,
        area=area,
        population=population,
        expected=expected,
        exposure_unit=exposure_unit,
        where=where,
        without=without,
        states=states,
        censoring=censoring,
        blank=blank,
        markers=markers,
        absent=absent,
        population_file=population_file,
        period=period,
        covariates=covariates,
        totals=totals,
        no_totals=no_totals,
        map=map,
        map_area=map_area,
        layer=layer,
        cut_map=cut_map,
        encoding=encoding,
        sheet=sheet,
        decimal=decimal,
        strata=strata,
        time=time,
        spatial=spatial,
        graph=graph,
        temporal=temporal,
        interaction=interaction,
        departures=departures,
        family=family,
        per=per,
        priors=priors,
        title=title,
        age=age,
        standard=standard,
        by=by,
        workers=workers,
        scheduler=scheduler,
        progress=progress,
        out=out,
        force=force,
        forecast=forecast,
        save=save,
    )
    job = Job(options)
    result = job.fit_groups() if job.plan.by else job.fit()
    if options.out is not None:
        job.write(result)
    return result
