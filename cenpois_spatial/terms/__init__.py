"""Translation of a `Problem` and a `ModelSpec` into latent terms, a model and its posterior."""

from cenpois_spatial.terms.model_spec import ModelSpec, validate_choice
from cenpois_spatial.terms.solution import Solution, assemble_model, solve_problem

__all__ = ["ModelSpec", "Solution", "assemble_model", "solve_problem", "validate_choice"]
