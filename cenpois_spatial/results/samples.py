"""Joint posterior draws and imputed counts, as tables for users."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
lazy import arviz
lazy import xarray

from cenpois_spatial._utils.columns import validate_size
from cenpois_spatial._utils.validation import validate_integer
from cenpois_spatial.dataset.problem import Problem
from cenpois_spatial.engine.inference.imputation import impute_counts
from cenpois_spatial.results.risk import RelativeRisks
from cenpois_spatial.results.sampler import MAX_DRAW_VALUES, Sampler, Seed, create_generator
from cenpois_spatial.results.study import Study

_SIZE_REMEDY = "Request fewer per call, and use a different seed for each call."


@dataclass(frozen=True)
class Draws:
    """Joint posterior draws, which `Fit.sample` returns. Row k of every table belongs to draw k."""

    fixed: pd.DataFrame
    """The coefficients, with a column for each row of `Fit.fixed`."""
    hyper: pd.DataFrame
    """The hyperparameters, with a column for each row of `Fit.hyper`."""
    predictor: pd.DataFrame
    """The linear predictor, with a column for each row of the data."""
    rr: pd.DataFrame | None
    """The relative risks, with a column for each label in `Study.cell_index`. None without areas."""

    def __len__(self) -> int:
        """Return the number of draws."""
        return len(self.fixed)

    def __getitem__(self, name: str) -> pd.DataFrame:
        """Return the table `name`, which is "fixed", "hyper", "predictor" or "rr"."""
        return vars(self)[name]


def draw_joint_sample(risks: RelativeRisks, draw_count: int, seed: Seed) -> Draws:
    """Return the result of `Fit.sample`: `draw_count` joint draws."""
    problem, sampler, draw_count = risks.problem, risks.sampler, validate_integer("n", draw_count, 1)
    batches = sampler.generate_batches(draw_count, seed)
    hyper_names = [hyper.name for hyper in sampler.posterior.model.hypers]
    cell_index = None if problem.areas is None else Study(problem).cell_index
    validate_size(draw_count * len(problem.low), MAX_DRAW_VALUES, "rows × draws", _SIZE_REMEDY)
    fixed = np.empty((draw_count, len(problem.design.names)))
    hyper = np.empty((draw_count, len(hyper_names)))
    eta = np.empty((draw_count, len(problem.input_index)))
    rr = np.empty((draw_count, 0 if cell_index is None else len(cell_index)))
    for batch in batches:
        fixed[batch.draw_indices] = (problem.design.to_user_units @ batch.fixed).T
        hyper[batch.draw_indices] = batch.hyper.T
        eta[batch.draw_indices] = problem.align_to_input(batch.eta).T
        if cell_index is not None:
            rr[batch.draw_indices] = (risks.rate_to_risk_matrix @ sampler.compute_rates(batch.eta)).T
    return Draws(
        fixed=pd.DataFrame(fixed, columns=problem.design.names),
        hyper=pd.DataFrame(hyper, columns=hyper_names),
        predictor=pd.DataFrame(eta, columns=problem.input_index.copy(), copy=False),
        rr=None if cell_index is None else pd.DataFrame(rr, columns=cell_index, copy=False),
    )


def build_imputation_table(
    problem: Problem, sampler: Sampler, imputation_count: int, seed: Seed
) -> pd.DataFrame:
    """Return the table of `Fit.impute`: a completed count column from each of `imputation_count` draws."""
    imputation_count = validate_integer("m", imputation_count, 1)
    validate_size(imputation_count * len(problem.low), MAX_DRAW_VALUES, "rows × imputations", _SIZE_REMEDY)
    rng = create_generator(seed)
    batches = sampler.generate_batches(imputation_count, rng)
    counts = impute_counts(sampler.posterior, batches, imputation_count, rng)
    counts[(problem.exposure == 0) & (problem.low == 0)] = 0
    counts = problem.align_to_input(counts)
    is_published = ~np.isnan(problem.exact_counts)
    counts[is_published] = problem.exact_counts[is_published, None]
    if not np.isnan(counts).any():
        counts = counts.astype(np.int64)
    columns = [f"{problem.response}_{k + 1}" for k in range(imputation_count)]
    return pd.DataFrame(counts, problem.input_index.copy(), columns)


# The annotation is quoted so that `inspect.signature` works without xarray, which only ArviZ installs.
def draw_arviz_sample(risks: RelativeRisks, draw_count: int, seed: Seed) -> "xarray.DataTree":  # noqa: UP037
    """Return the result of `Fit.to_arviz`: `draw_count` joint draws as a single chain."""
    try:
        build_data_tree = arviz.from_dict
    except ImportError as error:
        raise ImportError("to_arviz requires ArviZ: pip install 'cenpois-spatial[arviz]'") from error

    problem, draws = risks.problem, draw_joint_sample(risks, draw_count, seed)
    variables = {name: column.to_numpy() for name, column in draws.hyper.items()}
    variables |= {"fixed": draws.fixed.to_numpy(), "predictor": draws.predictor.to_numpy()}
    row_index = draws.predictor.columns
    coords = {
        "term": np.asarray(draws.fixed.columns),
        "row": np.asarray(row_index) if row_index.nlevels == 1 else np.arange(len(row_index)),
    }
    dims = {"fixed": ["term"], "predictor": ["row"]}
    if draws.rr is not None:
        dims["rr"] = ["area"]
        if problem.outcome_column:
            dims["rr"].append("outcome")
        if problem.times:
            dims["rr"].append("time")
        coords |= {name: np.asarray(draws.rr.columns.unique(level)) for level, name in enumerate(dims["rr"])}
        variables["rr"] = draws.rr.to_numpy().reshape(len(draws), *(len(coords[name]) for name in dims["rr"]))
    chain = {name: values[None] for name, values in variables.items()}
    return build_data_tree({"posterior": chain}, coords=coords, dims=dims)
