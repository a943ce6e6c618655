"""The parser of formulas: their response, fixed effects and latent terms."""

import ast
import builtins
import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from itertools import compress
from typing import Any, NamedTuple

from formulaic import Formula, SimpleFormula
from formulaic.errors import FormulaicError
from formulaic.transforms import TRANSFORMS

from cenpois_spatial.errors import DataError
lazy from cenpois_spatial.engine.model.structures.independent import Independent

MAX_FORMULA_LENGTH = 10_000

_REMEDY_BY_R_FUNCTION = frozendict(
    offset="Name the exposure's column as the population or the expected count, without a logarithm.",
    f='Write f(x, model="rw2") as rw2(x), and likewise iid(x), rw1(x), icar(x) or bym2(x).',
    s="For a smooth term write rw2(x), or bs(x, df=4) for a fixed spline.",
    ns="For a natural spline use cr(x, df=4, constraints='center').",
    factor="For a categorical term use C(x).",
)
_SYNTAX_REMEDY = (
    'Write it like "deaths ~ poverty + age", with `backticks` around names that hold spaces or signs.'
)
# A random effect in the syntax of lme4, such as (1 + x | group).
_LME4_TERM = re.compile(r"[~+]\s*\(\s*(?P<effects>[^()|]*?)\s*\|+\s*(?P<group>[^()|]+?)\s*\)")
_CALL = re.compile(r"(?P<function>\w+)\(.*\)", re.DOTALL)
_CALL_OF_ONE_COLUMN = re.compile(r"\w+\((\w+|`[^`]+`|Q\([^()]+\))\)")
_QUOTED_COLUMN = re.compile(r"""`(?P<backticked>[^`]+)`|\bQ\((?P<quote>['"])(?P<quoted>.+?)(?P=quote)\)""")


@dataclass(frozen=True)
class Factor:
    """One operand of a term, such as `age` or `np.log(income)`."""

    text: str
    names: tuple[str, ...]
    """The names that it reads: columns, and modules such as `np`."""
    is_column: bool
    """Whether it is a column name alone."""
    categorical_column: str | None
    """The column x, if the factor is C(x, ...)."""

    @property
    def untransformed_column(self) -> str | None:
        """The column x, if the factor is x or C(x, ...)."""
        return self.text if self.is_column else self.categorical_column


class LatentFactor(NamedTuple):
    """One operand of a latent term."""

    structure: str | None
    """A name such as "rw1". None for a column alone, which multiplies the term or divides it into levels."""
    column: str


@dataclass(frozen=True)
class LatentTerm:
    """A product with at least one structure, such as `poverty:icar(fips)`."""

    name: str
    factors: tuple[LatentFactor, ...]


@dataclass(frozen=True)
class ParsedFormula:
    """A formula, divided into its response, its fixed effects and its latent terms."""

    text: str
    response: str
    fixed_formula: Any
    """The fixed effects, as a formulaic formula."""
    terms: tuple[tuple[Factor, ...], ...]
    """The fixed effects, in formulaic's order. The intercept has no factors."""
    latent: tuple[LatentTerm, ...] = ()

    @property
    def latent_columns(self) -> list[str]:
        """The distinct columns of the latent terms."""
        return list(dict.fromkeys(factor.column for term in self.latent for factor in term.factors))

    @property
    def factors(self) -> list[Factor]:
        """The factors of all fixed effects."""
        return [factor for term in self.terms for factor in term]

    def list_variables(self, is_column: Callable[[str], bool]) -> list[str]:
        """Return the columns that the fixed effects need, including any that the tables lack.

        The name of a transform or a builtin is a column only if `is_column` is true of it.
        """
        names = [
            name
            for factor in self.factors
            for name in factor.names
            if factor.is_column or is_column(name) or not _is_predefined(name)
        ]
        return list(dict.fromkeys(names))


def quote_column(name: str) -> str:
    """Return the column `name` as a formula spells it: in backticks unless it is an identifier."""
    return name if name.isidentifier() else f"`{name}`"


def parse_formula(formula: object) -> ParsedFormula:
    """Validate and parse the `formula` argument. The result is cached."""
    if not isinstance(formula, str):
        raise DataError(
            f'The formula must be text, such as "deaths ~ poverty", not a {type(formula).__name__}.',
            code="invalid_argument",
        )
    if len(formula) > MAX_FORMULA_LENGTH:
        raise DataError(
            f"The formula has {len(formula):,} characters. The limit is {MAX_FORMULA_LENGTH:,}.",
            code="size_limit",
        )
    return _parse_text(formula)


@lru_cache(maxsize=64)
def _parse_text(text: str) -> ParsedFormula:
    _reject_r_syntax(text)
    response_factors, all_terms, right_side = _parse_sides(text)
    if len(response_factors) != 1 or not (
        response_factors[0].is_column or re.fullmatch(r"Q\(.*\)", response_factors[0].text)
    ):
        raise _make_formula_error(
            f"The left side of the formula {text!r} must be the count column alone. {_SYNTAX_REMEDY}"
        )
    is_fixed = [not any(map(_get_structure_name, term)) for term in all_terms]
    if not any(is_fixed):
        raise _make_formula_error(
            f'The formula {text!r} has no terms that are fixed. For the intercept, write "~ 1".'
        )
    response = response_factors[0].names[0]
    if any(response in factor.names for term in all_terms for factor in term):
        raise _make_formula_error(
            f"The count {response!r} is on both sides of the formula. Drop it from the right."
        )
    latent = tuple(_parse_latent_term(term) for term in all_terms if any(map(_get_structure_name, term)))
    fixed_formula = SimpleFormula(compress(right_side, is_fixed)) if latent else right_side
    return ParsedFormula(text, response, fixed_formula, tuple(compress(all_terms, is_fixed)), latent)


def _make_formula_error(message: str) -> DataError:
    return DataError(message, code="invalid_formula")


def _reject_r_syntax(text: str) -> None:
    """Raise `DataError`, with the equivalent term, if the formula `text` has a term that only R accepts."""
    unquoted = re.sub(r"`[^`]*`", "x", text)
    for function, remedy in _REMEDY_BY_R_FUNCTION.items():
        if re.search(rf"(?<!\w){function}\s*\(", unquoted):
            raise _make_formula_error(f"The formula cannot hold {function}(...). {remedy}")
    if match := _LME4_TERM.search(unquoted):
        effects, group = match["effects"], match["group"]
        intercept = f"{Independent.name}({group})"
        terms = [] if "0" in effects.split() else [intercept]
        terms += [
            f"{name}:{intercept}" for name in map(str.strip, effects.split("+")) if name not in ("0", "1")
        ]
        raise _make_formula_error(f"The formula cannot hold ({effects}|{group}). Write {' + '.join(terms)}.")


def _parse_sides(text: str) -> tuple[list[Factor], list[tuple[Factor, ...]], SimpleFormula]:
    """Return the factors of the left side, the terms of the right side, and formulaic's right side."""
    try:
        formula = Formula(text)
        left_side, right_side = getattr(formula, "lhs", None), getattr(formula, "rhs", None)
        if isinstance(left_side, SimpleFormula) and isinstance(right_side, SimpleFormula):
            response_factors = [_parse_factor(factor) for term in left_side for factor in term.factors]
            terms = [
                tuple(
                    _parse_factor(factor) for factor in term.factors if factor.eval_method.value != "literal"
                )
                for term in right_side
            ]
            return response_factors, terms, right_side
    except (FormulaicError, SyntaxError, RecursionError, ValueError) as error:
        reason = str(error).splitlines()[0]
        raise _make_formula_error(
            f"The formula {text!r} cannot be read: {reason} {_SYNTAX_REMEDY}"
        ) from error
    raise _make_formula_error(
        f"The formula {text!r} needs one count column, a ~ and its terms. {_SYNTAX_REMEDY}"
    )


def _is_predefined(name: str) -> bool:
    """Return whether `name` is one of formulaic's transforms or a Python builtin."""
    return name in TRANSFORMS or hasattr(builtins, name)


def _get_structure_name(factor: Factor) -> str | None:
    """Return the function that `factor` calls, unless it is predefined. `terms` validates the name."""
    call = None if factor.is_column else _CALL.fullmatch(factor.text)
    return call["function"] if call and not _is_predefined(call["function"]) else None


def _parse_latent_term(term: tuple[Factor, ...]) -> LatentTerm:
    """Convert a product of columns and of structures of one column. C(x) is an independent structure."""
    latent_factors = []
    for factor in term:
        structure = Independent.name if factor.categorical_column else _get_structure_name(factor)
        has_one_column = len(factor.names) == 1 and _CALL_OF_ONE_COLUMN.fullmatch(factor.text)
        if not (factor.is_column or (structure and has_one_column)):
            raise _make_formula_error(
                f"{factor.text} cannot be part of a latent term. A structure takes one column and nothing "
                "else, as in rw2(poverty) or poverty:icar(fips). Give other values a column of their own."
            )
        latent_factors.append(LatentFactor(structure, factor.names[0]))
    name = ":".join(quote_column(factor.text) if factor.is_column else factor.text for factor in term)
    return LatentTerm(name, tuple(latent_factors))


def _parse_factor(factor: Any) -> Factor:
    """Convert a formulaic `factor`, finding the names that its Python expression reads."""
    if factor.eval_method.value != "python":
        return Factor(factor.expr, (factor.expr,), is_column=True, categorical_column=None)
    columns_by_alias: dict[str, str] = {}

    def create_alias(match: re.Match[str]) -> str:
        alias = f"_quoted_{len(columns_by_alias)}"
        columns_by_alias[alias] = match["backticked"] or match["quoted"]
        return alias

    tree = ast.parse(_QUOTED_COLUMN.sub(create_alias, factor.expr).strip(), mode="eval")
    callees = {node.func for node in ast.walk(tree) if isinstance(node, ast.Call)}
    identifiers = [node.id for node in ast.walk(tree) if isinstance(node, ast.Name) and node not in callees]
    categorical_column = None
    match tree.body:
        case ast.Call(func=ast.Name(id="C"), args=[ast.Name(id=identifier), *_]):
            categorical_column = columns_by_alias.get(identifier, identifier)
    names = tuple(columns_by_alias.get(identifier, identifier) for identifier in identifiers)
    return Factor(factor.expr, names, is_column=False, categorical_column=categorical_column)
