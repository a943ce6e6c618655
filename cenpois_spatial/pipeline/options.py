"""The options of `fit_file` and of the command, in one normal form. It loads no heavy library."""

import os
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO, Any, Self

lazy from pandas import DataFrame

from cenpois_spatial.errors import DataError, Option

type Input = Path | DataFrame | IO[Any]
type Interval = tuple[float, float]
type RowSelection = Mapping[str, Sequence[Any]]


@dataclass(frozen=True, kw_only=True, eq=False)
class FileOptions:
    """The arguments of `fit_file`, which describes them. `from_arguments` accepts all of their spellings."""

    file: Input
    formula: str | None = None
    area: str | None = None
    population: str | None = None
    expected: str | None = None
    exposure_unit: str = "auto"
    where: RowSelection = field(default_factory=dict)
    without: RowSelection = field(default_factory=dict)
    states: Sequence[str] = ()

    censoring: tuple[float | str, float | str] | None = None
    blank: str | Interval | None = None
    markers: Mapping[str, Any] | None = None
    absent: str | Interval | None = None

    population_file: Input | None = None
    period: str | None = None
    covariates: Input | None = None
    totals: Sequence[Input] = ()
    no_totals: bool = False
    map: Input | None = None
    map_area: str | None = None
    layer: str | None = None
    cut_map: bool = False

    encoding: str | None = None
    sheet: str | None = None
    decimal: str | None = None

    strata: Sequence[str] | None = None
    time: str | None = "auto"
    spatial: str | None = "bym2"
    graph: Any = None
    temporal: str | None = "rw1"
    interaction: str | None = "auto"
    departures: str | None = "auto"
    family: Any = "poisson"
    per: float | None = None
    priors: Mapping[str, Any] | None = None

    title: str | None = None
    age: str | None = None
    standard: Any = None

    by: Sequence[str] = ()
    workers: int | None = None
    scheduler: Any = None
    progress: bool | str = "auto"

    out: Path | None = None
    force: bool = False
    forecast: int = 0
    save: bool = False

    @classmethod
    def from_arguments(cls, file: Any, **arguments: Any) -> Self:
        """Return the options for the arguments of `fit_file`, or for those of the command."""
        for name in ("spatial", "departures", "time", "interaction"):
            if isinstance(value := arguments.get(name), str) and value.strip().lower() == "none":
                arguments[name] = None
        parsers = {
            **dict.fromkeys(["population_file", "covariates", "map"], _parse_input),
            **dict.fromkeys(["blank", "absent"], _parse_cell_meaning),
            "censoring": _parse_pair,
            "out": lambda _, value: _expand_path(value),
            "period": lambda _, value: str(value),
            "strata": lambda _, value: to_list(value),
        }
        for name, parse in parsers.items():
            if arguments.get(name) is not None:
                arguments[name] = parse(name, arguments[name])
        arguments["states"], arguments["by"] = to_list(arguments.get("states")), to_list(arguments.get("by"))
        arguments["totals"] = [_parse_input("totals", table) for table in to_list(arguments.get("totals"))]
        arguments["where"], arguments["without"] = _parse_selections(
            arguments.get("where"), arguments.get("without")
        )
        return cls(file=_parse_input("path", file), **arguments)

    @property
    def selected_columns(self) -> list[str]:
        """The user's names for the columns of `where` and `without`."""
        return [*self.where, *self.without]

    def list_input_paths(self) -> list[Path]:
        """Return every existing file that the options name."""
        values = [
            self.file,
            self.population_file,
            self.covariates,
            self.map,
            self.graph,
            self.standard,
            *self.totals,
        ]
        paths = [path for path in map(_expand_path, values) if isinstance(path, Path)]
        # A shapefile keeps its ids and its projection in sibling files.
        shapefiles = [path for path in paths if path.suffix.lower() == ".shp"]
        paths += [path.with_suffix(suffix) for path in shapefiles for suffix in (".dbf", ".prj")]
        return [path for path in paths if path.is_file()]


def to_list(value: Any) -> list[Any]:
    """Return `value` as a list. None is empty, and a string, a table or an open file is one item."""
    if value is None:
        return []
    is_single = isinstance(value, str) or _is_table_or_stream(value) or not isinstance(value, Iterable)
    return [value] if is_single else list(value)


def parse_interval_or_keyword(text: str) -> Interval | str:
    """Return the interval that `text` spells, such as "1-9", "1 inf" or "0", or else `text` itself."""
    match = re.fullmatch(r"(\d+)(?:[-, ]+(\d+|inf))?", text.strip())
    return (float(match[1]), float(match[2] or match[1])) if match else text


def _parse_cell_meaning(name: str, value: Any) -> Any:
    return parse_interval_or_keyword(value.lower()) if isinstance(value, str) else _parse_pair(name, value)


def _parse_input(name: str, value: Any) -> Any:
    if isinstance(value := _expand_path(value), Path) or _is_table_or_stream(value):
        return value
    raise DataError(
        f"{name}= takes a path, an open file or a pandas DataFrame, not a {type(value).__name__}.",
        code="invalid_argument",
    )


def _is_table_or_stream(value: Any) -> bool:
    return hasattr(value, "set_index") or hasattr(value, "read")


def _expand_path(value: Any) -> Any:
    return Path(value).expanduser() if isinstance(value, str | os.PathLike) else value


def _parse_pair(name: str, value: Any) -> tuple[Any, ...]:
    if len(pair := tuple(to_list(value))) != 2:
        raise DataError(
            [Option(name), " takes a lower and an upper bound, as in ", Option(name, (1, 9)), "."],
            code="invalid_argument",
        )
    return pair


def _parse_selections(where: Any, without: Any) -> tuple[RowSelection, RowSelection]:
    """Return the values to keep and to drop, by column.

    `where` may also be written as on the command line: "Sex=Female", or "Year!=2020;2021".
    """
    if not isinstance(without, Mapping | None):
        raise DataError(
            "without= takes a dict, as in ",
            Option("without", {"Year": [2020, 2021]}),
            ".",
            code="invalid_argument",
        )
    dropped = {name: to_list(values) for name, values in (without or {}).items()}
    if isinstance(where, Mapping):
        return {name: to_list(values) for name, values in where.items()}, dropped
    kept: dict[str, list[Any]] = {}
    for condition in to_list(where):
        name, operator, values = str(condition).partition("=")
        if not operator:
            raise DataError(
                [f"{condition!r} is no selection of rows like ", Option("where", {"Sex": "Female"}), "."],
                code="invalid_argument",
            )
        selection = dropped if name.endswith("!") else kept
        selection.setdefault(name.removesuffix("!").strip(), []).extend(values.split(";"))
    return kept, dropped
