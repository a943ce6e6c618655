"""The mapping of fits that `fit_many` returns."""

from collections.abc import Hashable, Iterator, Mapping
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import override

import pandas as pd

from cenpois_spatial.demography.standards import Standard
from cenpois_spatial.errors import format_values
from cenpois_spatial.fit import Fit
from cenpois_spatial.outputs.files.atlas import Atlas
from cenpois_spatial.outputs.options import WriteOptions


@dataclass(frozen=True, repr=False, eq=False)
class Fits(Mapping[Hashable, Fit]):
    """The fits by group. With several `by` columns, a key is a tuple.

    Attributes
    ----------
    by : list of str
        The columns that define the groups.
    failed : dict
        The error of each group that has no fit.
    """

    by: list[str]
    _fits: dict[Hashable, Fit]
    failed: dict[Hashable, Exception]

    @override
    def __getitem__(self, key: Hashable) -> Fit:
        return self._fits[key]

    @override
    def __iter__(self) -> Iterator[Hashable]:
        return iter(self._fits)

    @override
    def __len__(self) -> int:
        return len(self._fits)

    @property
    def areas(self) -> pd.DataFrame:
        """The concatenation of every fit's `areas`, with the `by` columns first."""
        tables = {key: fit.areas.drop(columns=self.by, errors="ignore") for key, fit in self.items()}
        areas = pd.concat(tables, names=self.by).reset_index(self.by)
        is_indexed_by_id = next(iter(self.values())).study.id_column is None
        return areas if is_indexed_by_id else areas.reset_index(drop=True)

    @property
    def fixed(self) -> pd.DataFrame:
        """Every fit's coefficients, indexed by group and term."""
        return pd.concat({key: fit.fixed for key, fit in self.items()}, names=self.by)

    @property
    def hyper(self) -> pd.DataFrame:
        """Every fit's hyperparameters, indexed by group and name."""
        return pd.concat({key: fit.hyper for key, fit in self.items()}, names=self.by)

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
    ) -> Path:
        """Write a subdirectory for each fit, an index of the groups, and their concatenated tables.

        Parameters
        ----------
        folder : path
            The output directory.
        force, title, age, standard, forecast, save : optional
            As in `Fit.write`.

        Returns
        -------
        pathlib.Path
            The output directory.
        """
        input_digests = next(iter(self.values())).diagnostics.get("inputs", ())
        atlas = Atlas(Path(folder).expanduser(), self.by, [*self, *self.failed], force, input_digests)
        options = WriteOptions(title=title, age=age, standard=standard, forecast=forecast, save=save)
        for key, fit in self.items():
            atlas.write_group(key, fit, options)
        atlas.write_index({key: str(error) for key, error in self.failed.items()})
        return atlas.directory

    @override
    def __repr__(self) -> str:
        lines = [f"{len(self):,} fits by {format_values(self.by)}: {format_values(self, 10)}"]
        return "\n".join(lines + [f"Failed, {key}: {error}" for key, error in self.failed.items()])
