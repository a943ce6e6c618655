"""One fit for each cause, sex or other group: `fit_many`, and `Batch` for fits that are not all kept."""

from collections.abc import Sequence
from typing import Any

import pandas as pd

from cenpois_spatial.pipeline.batch import Batch
from cenpois_spatial.pipeline.fits import Fits

__all__ = ["Batch", "Fits", "fit_many"]


def fit_many(
    gdf: pd.DataFrame,
    formula: str,
    *,
    data: pd.DataFrame,
    by: str | Sequence[str],
    client: Any = None,
    workers: int | None = None,
    progress: bool | str = "auto",
    **options: Any,
) -> Fits:
    """Call `fit_spatial` on each group of `data`, in parallel.

    Parameters
    ----------
    gdf, formula, data
        As in `fit_spatial`.
    by : str or sequence of str
        The columns whose values define the groups. `totals` needs them too. A column that divides the map,
        such as its `state`, gives each group its own areas.
    client : distributed.Client, optional
        A Dask cluster to run the fits on. Default: processes on this machine.
    workers : int, optional
        The number of local processes. Default: one for each core. With 1, the fits run in this process.
    progress : bool or "auto"
        Whether to show a progress bar over the groups.
    **options
        Any other argument of `fit_spatial`.

    Returns
    -------
    Fits
        A mapping from each group to its `Fit`. A group that fails is named in a warning, and its error is
        kept in `.failed`. If all groups fail, the first error is raised.
    """
    batch = Batch(gdf, formula, data=data, by=by, **options)
    return batch.fit_all(client=client, workers=workers, progress=progress)
