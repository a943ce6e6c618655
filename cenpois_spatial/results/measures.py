"""Posterior draws of a quantity by group, and their summary tables."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd

from cenpois_spatial.engine.linalg.threads import map_parallel
from cenpois_spatial.results.metadata import TableMetadata

SUMMARY_COLUMNS = pd.Index(["mean", "sd", "lower", "median", "upper"])
# The lower bound on a rate before its logarithm is taken. It is near the smallest normal float32.
MIN_POSITIVE_RATE = 1e-37
# The probability levels of the columns `lower`, `median` and `upper`.
_QUANTILE_LEVELS = np.array([0.025, 0.5, 0.975])
# The number of values that one block of groups may hold in memory.
_VALUES_PER_BLOCK = 2_000_000
# The estimated time to summarise one block, which decides whether threads are used.
_SECONDS_PER_BLOCK = 0.005


def build_summary_table(values: np.ndarray, index: pd.Index | list[str]) -> pd.DataFrame:
    """Return `values`, shape (len(index), 5), as a table with `SUMMARY_COLUMNS`."""
    return pd.DataFrame(values, index=index, columns=SUMMARY_COLUMNS)


def split_into_blocks(item_count: int, values_per_item: int) -> Iterator[np.ndarray]:
    """Yield the indices below `item_count` in consecutive blocks of at most `_VALUES_PER_BLOCK` values."""
    block_size = max(_VALUES_PER_BLOCK // values_per_item, 1)
    for start in range(0, item_count, block_size):
        yield np.arange(start, min(start + block_size, item_count))


@dataclass(frozen=True)
class Measure:
    """A quantity with a value for each group in each draw, computed in blocks of groups to bound memory."""

    index: pd.Index
    """The group labels."""
    compute_block: Callable[[np.ndarray], np.ndarray]
    """A function from the group indices of one block to their values, shape (groups, draws)."""
    values_per_group: int
    """The number of values that `compute_block` allocates for each group."""
    exact_mean: np.ndarray | None = None
    """Each group's posterior mean, if it is known without Monte Carlo error."""
    age_descriptions: np.ndarray | None = None
    """The ages that each group covers, as text. None if every group covers all ages."""
    metadata: TableMetadata = field(default_factory=TableMetadata)
    """The metadata of the summary table, apart from `ages`."""

    def compute_values(self, groups: np.ndarray) -> np.ndarray:
        """Return the values of any number of `groups` as float32, shape (len(groups), draws)."""
        blocks = split_into_blocks(len(groups), self.values_per_group)
        return np.concatenate([self.compute_block(groups[block]).astype(np.float32) for block in blocks])

    def aggregate_groups(
        self,
        parent_codes: np.ndarray,
        parent_index: pd.Index,
        aggregate: Callable[[np.ndarray, np.ndarray], np.ndarray],
        metadata: TableMetadata,
    ) -> Measure:
        """Return a measure of the parent groups in `parent_index`.

        `parent_codes` is the parent of each group, in ascending order. `aggregate` receives the indices and
        the values of all groups under a block of parents, and returns the values of those parents.
        """
        starts = np.searchsorted(parent_codes, np.arange(len(parent_index) + 1))

        def compute_block(parents: np.ndarray) -> np.ndarray:
            groups = np.arange(starts[parents[0]], starts[parents[-1] + 1])
            return aggregate(groups, self.compute_values(groups))

        return Measure(
            parent_index,
            compute_block,
            self.values_per_group * np.diff(starts).max(),
            age_descriptions=None if self.age_descriptions is None else self.age_descriptions[starts[:-1]],
            metadata=metadata,
        )

    def build_summary(self, **thresholds: float) -> pd.DataFrame:
        """Return the summary table. Each keyword adds a column of the probability of exceeding its value."""
        statistics = np.empty((len(self.index), len(SUMMARY_COLUMNS) + len(thresholds)))

        def summarize_block(groups: np.ndarray) -> None:
            statistics[groups] = summarize_draws(self.compute_block(groups), *thresholds.values())

        blocks = list(split_into_blocks(len(self.index), self.values_per_group))
        map_parallel(summarize_block, blocks, _SECONDS_PER_BLOCK)
        table = pd.DataFrame(statistics, self.index, [*SUMMARY_COLUMNS, *thresholds])
        if self.exact_mean is not None:
            table["mean"] = self.exact_mean
        return self.annotate_table(table)

    def annotate_table(self, table: pd.DataFrame) -> pd.DataFrame:
        """Attach the metadata to `table`, add the column `ages` if a group lacks some ages, and return it."""
        if self.age_descriptions is None:
            return self.metadata.attach(table)
        table["ages"] = self.age_descriptions
        return replace(self.metadata, ages="; ".join(dict.fromkeys(self.age_descriptions))).attach(table)


def summarize_draws(draws: np.ndarray, *thresholds: float) -> np.ndarray:
    """Return, for each row of `draws`, the `SUMMARY_COLUMNS` and the fraction above each of `thresholds`.

    Quantiles are interpolated linearly between order statistics.
    """
    draws = np.sort(np.asarray(draws, dtype=float), axis=1)
    ranks = _QUANTILE_LEVELS * (draws.shape[1] - 1)
    floor_values, ceiling_values = draws[:, np.floor(ranks).astype(int)], draws[:, np.ceil(ranks).astype(int)]
    quantile_values = floor_values + ranks % 1 * (ceiling_values - floor_values)
    mean = draws.mean(axis=1)
    probabilities = [
        np.where(np.isnan(mean), np.nan, (draws > threshold).mean(axis=1)) for threshold in thresholds
    ]
    return np.column_stack([mean, draws.std(axis=1), quantile_values, *probabilities])
