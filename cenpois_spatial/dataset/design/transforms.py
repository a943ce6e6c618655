"""The allowlist for the formula of a loaded fit. Evaluating any other formula would run the file's code."""

import ast
import re
from collections.abc import Collection

import numpy as np
from formulaic.transforms import TRANSFORMS

from cenpois_spatial.dataset.formula import Factor, ParsedFormula

_ALLOWED_NODES = (
    ast.Expression, ast.Constant, ast.BinOp, ast.UnaryOp, ast.BoolOp, ast.Compare, ast.keyword,
    ast.List, ast.Tuple, ast.Load, ast.operator, ast.unaryop, ast.boolop, ast.cmpop,
)  # fmt: skip
_ALLOWED_BUILTINS = {"abs", "round", "int", "float", "bool", "str"}
_NUMPY_ATTRIBUTES = {"pi", "e", "inf", "where", "clip", "round", "isin", "digitize", "mean", "median", "std"}
_CONTRAST_ATTRIBUTES = {"treatment", "SAS", "sum", "helmert", "diff", "poly"}
_SERIES_ATTRIBUTES = {
    "mean",
    "median",
    "std",
    "min",
    "max",
    "clip",
    "round",
    "abs",
    "isin",
    "between",
    "astype",
}
_DATE_ATTRIBUTES = {"dt", "year", "quarter", "month", "day", "dayofyear", "dayofweek", "weekday"}
# The identifier that replaces a column name in backticks.
_QUOTED_ALIAS = "_quoted"


def find_disallowed_factors(formula: ParsedFormula, columns: Collection[str]) -> list[str]:
    """Return the factors of `formula` that do more than arithmetic and allowed transforms on `columns`."""
    return [factor.text for factor in formula.factors if not _is_allowed_factor(factor, columns)]


def _is_allowed_factor(factor: Factor, columns: Collection[str]) -> bool:
    if factor.is_column:
        return True
    # A backtick within a string would let formulaic and this check parse the text differently.
    if "`" in factor.text and re.search(r"""['"#\\]""", factor.text):
        return False
    tree = ast.parse(re.sub(r"`[^`]+`", _QUOTED_ALIAS, factor.text).strip(), mode="eval")
    return all(_is_allowed_node(node, columns) for node in ast.walk(tree))


def _is_allowed_node(node: ast.AST, columns: Collection[str]) -> bool:
    """Return whether the syntax `node` is allowed. Its children are checked separately."""
    match node:
        case ast.Call(func=ast.Name(id=name)):
            # A column can have the name of any function, such as eval, but cannot be called.
            return _is_allowed_function(name)
        case ast.Call(func=callee):
            return isinstance(callee, ast.Attribute)
        case ast.Name(id=name):
            return name in columns or name == _QUOTED_ALIAS or _is_allowed_function(name)
        case ast.Attribute(value=ast.Name(id="np"), attr=attribute):
            return attribute in _NUMPY_ATTRIBUTES or isinstance(vars(np).get(attribute), np.ufunc)
        case ast.Attribute(value=ast.Name(id="contr"), attr=attribute):
            return attribute in _CONTRAST_ATTRIBUTES
        case ast.Attribute(attr=attribute):
            return attribute in _SERIES_ATTRIBUTES or attribute in _DATE_ATTRIBUTES
    return isinstance(node, _ALLOWED_NODES)


def _is_allowed_function(name: str) -> bool:
    return name in TRANSFORMS or name in _ALLOWED_BUILTINS
