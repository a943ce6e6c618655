"""The argument parser of the command."""

import argparse
import sys
from collections.abc import Callable, Sequence
from dataclasses import fields
from pathlib import Path
from typing import Any, NoReturn

from cenpois_spatial._version import __version__
from cenpois_spatial.pipeline.options import FileOptions, parse_interval_or_keyword

# By the convention of argparse, the exit status for invalid arguments.
_USAGE_EXIT_STATUS = 2
_PARSER_OPTIONS: dict[str, Any] = {
    "formatter_class": argparse.RawDescriptionHelpFormatter,
    "allow_abbrev": False,
}
# The conversion of each option that argparse collects as a list to the type that `fit_file` takes.
_LIST_CONVERTERS: dict[str, Callable[[list[Any]], Any]] = {
    "markers": dict,
    "priors": dict,
    "absent": " ".join,
    "blank": " ".join,
}
_EXAMPLES = {
    "demo": "  cenpois demo\n",
    "fit": """\
  cenpois fit export.txt --out results
  cenpois fit export.txt --population-file populations.csv --out results
  cenpois fit causes.txt --by "Cause of death" --out atlas
  cenpois fit counties.csv --censoring 1 9 --totals states.csv --out results
  cenpois fit towns.xlsx --map towns.zip --area town --map-area NAME \\
      --formula "cases ~ poverty" --population residents --out results
""",
    "compare": """\
  cenpois compare export.txt --out comparison
  cenpois compare days.csv --formula "deaths ~ heat" --thresholds 5 10 --out comparison
""",
    "simulate": """\
  cenpois simulate --replicates 100 --out study
  cenpois simulate --spatial --out study
""",
}


class _Parser(argparse.ArgumentParser):
    """An argument parser that reports an error in one line, without the usage text."""

    def error(self, message: str) -> NoReturn:
        self.exit(_USAGE_EXIT_STATUS, f"cenpois: error: {message}. See {self.prog} --help.\n")


def parse_arguments(argv: Sequence[str] | None) -> argparse.Namespace:
    """Parse `argv`, or `sys.argv[1:]` if it is None. An empty command line prints the help and exits."""
    arguments = sys.argv[1:] if argv is None else argv
    return _build_parser().parse_args(arguments or ["--help"])


def build_file_options(args: argparse.Namespace) -> FileOptions:
    """Return the `FileOptions` for the parsed `args`. An option that is None keeps its default."""
    field_names = {field.name for field in fields(FileOptions)}
    values = {name: value for name, value in vars(args).items() if name in field_names and value is not None}
    for name, convert in _LIST_CONVERTERS.items():
        if name in values:
            values[name] = convert(values[name])
    return FileOptions.from_arguments(**values)


def _build_parser() -> argparse.ArgumentParser:
    """Return the parser of the command and its four subcommands."""
    parser = _Parser(
        prog="cenpois",
        description="Disease maps from suppressed counts.",
        epilog="examples:\n" + "".join(_EXAMPLES.values()),
        **_PARSER_OPTIONS,
    )
    parser.add_argument("--version", action="version", version=f"cenpois {__version__}")
    subparsers = parser.add_subparsers(dest="command", metavar="COMMAND", required=True)

    def add_subcommand(name: str, summary: str, default_out: str | None = None) -> argparse.ArgumentParser:
        subparser = subparsers.add_parser(
            name, help=summary, description=summary, epilog=f"examples:\n{_EXAMPLES[name]}", **_PARSER_OPTIONS
        )
        _add_common_options(subparser, default_out)
        return subparser

    fit_parser = add_subcommand("fit", "Map a CDC WONDER export or another table of counts")
    _add_data_options(fit_parser)
    _add_model_options(fit_parser, default_departures="auto")
    _add_fit_options(fit_parser)

    demo_parser = add_subcommand(
        "demo", "Simulate the US counties, hide the small counts and map them", "output"
    )
    demo_parser.add_argument("--states", nargs="+", metavar="STATE", help="only these, such as OH PA")
    _add_seed_option(demo_parser)

    compare_parser = add_subcommand(
        "compare", "Set the censored model beside imputation and other methods on a table"
    )
    _add_data_options(compare_parser)
    _add_model_options(compare_parser, default_departures="none")
    _add_compare_options(compare_parser)

    _add_simulate_options(add_subcommand("simulate", "Score the methods on simulated data", "output"))
    return parser


def _add_common_options(parser: argparse.ArgumentParser, default_out: str | None) -> None:
    """Add the options of every subcommand. `--out` is required if `default_out` is None."""
    add = parser.add_argument
    out_help = "the directory for the results" + (f" (default: {default_out})" if default_out else "")
    add(
        "--out", type=_parse_path, default=default_out, required=not default_out, metavar="DIR", help=out_help
    )
    add("--force", action="store_true", help="replace earlier results in that directory")
    add("--traceback", action="store_true", help="show where an error arose")


def _add_data_options(parser: argparse.ArgumentParser) -> None:
    """Add the input file, and the options that describe its contents and the files joined to it."""
    parser.add_argument(
        "file", type=_parse_path, metavar="FILE", help="a WONDER export, CSV, TSV or Excel file"
    )
    add = parser.add_argument_group("columns", "Usual headings are found without these.").add_argument
    add("--formula", help='such as "deaths ~ age + rw2(poverty)" (default: the count on its strata)')
    add("--area", metavar="COLUMN", help="the areas' ids (default: the codes or names of counties or states)")
    add("--population", metavar="COLUMN", help="the people at risk")
    add("--expected", metavar="COLUMN", help="expected counts, in place of a population")
    add("--exposure-unit", metavar="UNIT", help="of the populations: people, person_years or other")
    add("--where", nargs="+", action="extend", metavar="COLUMN=A;B", help="keep these rows; != drops them")

    add = parser.add_argument_group("hidden counts").add_argument
    add(
        "--censoring",
        nargs=2,
        type=_parse_bound,
        metavar=("LOW", "HIGH"),
        help="their range: numbers or columns",
    )
    add("--blank", nargs="+", metavar="MEANING", help="of an empty count: missing, zero or LOW HIGH")
    add(
        "--markers",
        **_build_pair_options("TEXT=MEANING", _parse_marker),
        help="what text means: SD=1-5 withheld=missing",
    )
    add("--absent", nargs="+", metavar="MEANING", help="of cells without a row: missing, zero or LOW HIGH")

    add = parser.add_argument_group("other files").add_argument
    add("--population-file", type=_parse_path, metavar="FILE", help="populations, from an export or a table")
    add("--period", help="the time that the counts cover, if the file does not say, such as 2018-2022")
    add(
        "--covariates",
        type=_parse_path,
        metavar="FILE",
        help="columns to join by area, and by year if it has one",
    )
    add(
        "--map",
        type=_parse_path,
        metavar="FILE",
        help="GeoPackage, GeoJSON or shapefile (default: US counties)",
    )
    add("--map-area", metavar="COLUMN", help="the map's ids, where their name differs from --area")
    add("--layer", help="of a map that has several")
    add("--states", nargs="+", metavar="STATE", help="map only these, such as OH PA")
    add("--cut-map", action="store_true", help="map only the areas that have rows")

    add = parser.add_argument_group("file format", "Detected unless given.").add_argument
    add("--encoding", help="of text that is not UTF-8, UTF-16 or Windows-1252")
    add("--sheet", help="of a workbook that has several")
    add("--decimal", choices=[".", ","], metavar="MARK", help="the decimal mark: . or ,")


def _add_model_options(parser: argparse.ArgumentParser, default_departures: str) -> None:
    """Add the options that determine the model."""
    add = parser.add_argument_group("model").add_argument
    add("--spatial", help="bym2 (default), besag, leroux, iid or none")
    add("--graph", help="queen (default), rook, a .gal or .graph file, or a .csv of id pairs")
    add("--family", help="poisson (default), negbin, or binomial for counts out of the population")
    add("--per", type=_parse_positive_integer, metavar="N", help="the unit of rates (default: 100000)")
    departures_help = "auto lets strata and single cells depart from the formula; or none"
    add("--departures", default=default_departures, help=f"{departures_help} (default: {default_departures})")
    add("--strata", nargs="*", metavar="COLUMN", help="what risks are standardised by; empty for crude ones")
    add("--time", metavar="COLUMN", help="default: the finest time that varies; none pools the times")
    add("--temporal", help="rw1 (default), rw2 or iid")
    add("--interaction", help="of space and time: auto (default), I, II, III, IV or none")
    add(
        "--priors",
        **_build_pair_options("NAME=U,P", _parse_prior),
        help="such as sigma=0.5,0.01 for P(sigma > 0.5) = 0.01",
    )
    add(
        "--totals",
        type=_parse_path,
        action="append",
        metavar="FILE",
        help="a coarser table's or export's cells",
    )
    add("--no-totals", action="store_true", help="ignore the export's own Total rows")


def _add_fit_options(parser: argparse.ArgumentParser) -> None:
    """Add the options of `cenpois fit` for its result files and its groups."""
    add = parser.add_argument_group("results").add_argument
    add("--title", help="of the map and the report (default: from the query or the columns)")
    add("--forecast", type=_parse_positive_integer, metavar="N", help="add rates for the next N times")
    add("--save", action="store_true", help="keep the fit in fit.cenpois, for cp.load")
    add(
        "--standard",
        help="for adjusted rates: us2000 (default), who, esp2013, or a table of ages and weights",
    )
    add("--age", metavar="COLUMN", help="the age groups, under an unusual heading")

    add = parser.add_argument_group("one map for each group").add_argument
    add("--by", nargs="+", action="extend", metavar="COLUMN", help="such as the cause or the sex")
    add("--workers", type=_parse_positive_integer, metavar="N", help="local processes (default: one a core)")
    add("--scheduler", metavar="ADDRESS", help="a Dask scheduler to run the fits on")


def _add_compare_options(parser: argparse.ArgumentParser) -> None:
    """Add the options that only `cenpois compare` has."""
    add = parser.add_argument_group("comparison").add_argument
    add("--methods", nargs="+", metavar="METHOD", help="such as censored mi sae complete_case substitute")
    add("--truth", metavar="COLUMN", help="the complete counts, where they are known")
    add(
        "--thresholds",
        nargs="+",
        type=_parse_positive_integer,
        metavar="N",
        help="hide the counts under each in turn",
    )
    add("--no-map", action="store_true", help="compare regressions without a spatial field")
    add(
        "--workers", type=_parse_positive_integer, default=1, metavar="N", help="local processes (default: 1)"
    )
    _add_seed_option(parser)


def _add_simulate_options(parser: argparse.ArgumentParser) -> None:
    """Add the options of the two studies of `cenpois simulate`."""
    add = parser.add_argument
    add("--spatial", action="store_true", help="score county maps instead of regressions")
    add("--replicates", type=_parse_positive_integer, metavar="N", help="simulated tables for each setting")
    add("--methods", nargs="+", metavar="METHOD", help="such as censored mi sae complete_case substitute")
    add("--workers", type=_parse_positive_integer, metavar="N", help="local processes (default: one a core)")
    _add_seed_option(parser)
    add = parser.add_argument_group("regressions").add_argument
    add("--thresholds", nargs="+", type=_parse_positive_integer, metavar="N", help="default: 4 7 10 12")
    add("--n", type=_parse_positive_integer, metavar="N", help="rows in each table (default: 1000)")
    add = parser.add_argument_group("maps, with --spatial").add_argument
    add("--shares", nargs="+", type=float, metavar="P", help="to hide (default: 0.1 0.3 0.5 0.7 0.9)")
    add("--states", nargs="+", metavar="STATE", help="default: IA KS MO NE")


def _add_seed_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--seed", type=_parse_integer, default=0, help="of the random numbers (default: 0)")


def _parse_path(text: str) -> Path:
    if not text:
        raise argparse.ArgumentTypeError("the path is empty")
    return Path(text).expanduser()


def _parse_integer(text: str, minimum: int = 0) -> int:
    if not text.isdecimal() or int(text) < minimum:
        raise argparse.ArgumentTypeError(f"{text!r} is not an integer of {minimum} or more")
    return int(text)


def _parse_positive_integer(text: str) -> int:
    return _parse_integer(text, minimum=1)


def _parse_bound(text: str) -> float | str:
    """Return a bound of `--censoring`: a number if `text` is one, and otherwise a column name."""
    try:
        return float(text)
    except ValueError:
        return text


def _build_pair_options(metavar: str, parse_pair: Callable[[str], tuple[str, Any]]) -> dict[str, Any]:
    """Return the keyword arguments of `add_argument` for a repeatable option of KEY=VALUE pairs.

    `parse_pair` raises `ValueError` for an argument that does not have the form `metavar`.
    """

    def parse_argument(text: str) -> tuple[str, Any]:
        try:
            return parse_pair(text)
        except ValueError:
            raise argparse.ArgumentTypeError(f"{text!r} does not have the form {metavar}") from None

    return {"nargs": "+", "action": "extend", "type": parse_argument, "metavar": metavar}


def _parse_prior(text: str) -> tuple[str, tuple[float, ...] | float]:
    """Return the name and the parameters of a prior such as "sigma=0.5,0.01" or "fixed=2"."""
    name, values = text.split("=")
    parameters = tuple(map(float, values.split(",")))
    return name, parameters if len(parameters) > 1 else parameters[0]


def _parse_marker(text: str) -> tuple[str, tuple[float, float] | str]:
    """Return the marker and its interval or keyword, for text such as "SD=1-5" or "withheld=missing"."""
    marker, meaning = text.rsplit("=", 1)
    return marker, parse_interval_or_keyword(meaning)
