"""The structure of errors and warnings: their codes, their remedies and their two renderings."""

import pickle

import numpy as np
import pytest

from cenpois_spatial.cli.console import format_command_message
from cenpois_spatial.errors import ByInterface, ConvergenceError, DataError, DataWarning, Option, warn
from cenpois_spatial.exposure.census.files import CensusFilesMissingError
from cenpois_spatial.exposure.census.subgroups import CensusMismatchError
from cenpois_spatial.periods.coverage import AmbiguousTimeError
from tests.support.assertions import warns_code


@pytest.mark.parametrize(
    ("option", "python_text", "command_text"),
    [
        (Option("population_file"), "population_file=", "--population-file"),
        (Option("censoring", (np.int64(1), 9)), "censoring=(1, 9)", "--censoring 1 9"),
        (Option("time", None), "time=None", "--time none"),
        (Option("cut_map", True), "cut_map=True", "--cut-map"),
        (Option("totals", False), "totals=False", "--no-totals"),
        (Option("strata", []), "strata=[]", "an empty --strata"),
        (Option("formula", "deaths ~ 1"), 'formula="deaths ~ 1"', "--formula 'deaths ~ 1'"),
        (Option("markers", {"SD": (1, 5)}), 'markers={"SD": (1, 5)}', "--markers SD=1-5"),
        (Option("markers", {-9: "missing"}), 'markers={-9: "missing"}', "--markers=-9=missing"),
        (Option("where", {"Sex": ["F", "M"]}), 'where={"Sex": ["F", "M"]}', "--where 'Sex=F;M'"),
        (Option("without", {"age": "NS"}), 'without={"age": "NS"}', "--where 'age!=NS'"),
    ],
)
def test_option_renders_as_keyword_argument_and_as_flag(option, python_text, command_text):
    error = DataError("Pass ", option, ".")
    assert str(error) == f"Pass {python_text}."
    assert format_command_message(error) == f"Pass {command_text}."


def test_nested_error_keeps_its_remedies_after_pickling():
    inner = DataError("Rows repeat. ", ByInterface("Drop them", ["Pick some with ", Option("where")]), ".")
    outer = pickle.loads(pickle.dumps(DataError("No fit for Ohio. ", inner, " Or ", Option("by", "cause"))))
    assert str(outer) == 'No fit for Ohio. Rows repeat. Drop them. Or by="cause"'
    assert (
        format_command_message(outer) == "No fit for Ohio. Rows repeat. Pick some with --where. Or --by cause"
    )
    assert outer.remedies == [Option("by", "cause")]


@pytest.mark.parametrize(
    "error",
    [
        DataError("Pass ", Option("censoring", (1, 9)), ".", code="missing_range"),
        ConvergenceError("No mode was found.", code="not_converged"),
        DataWarning("Two rows were dropped.", code="rows_dropped"),
        AmbiguousTimeError("date", ["01/02/2020"], has_ambiguous_date_order=True),
        CensusMismatchError("it is about births"),
        CensusFilesMissingError("A file is missing.", code="census_files_missing"),
    ],
    ids=lambda error: type(error).__name__,
)
def test_code_survives_pickling(error):
    restored = pickle.loads(pickle.dumps(error))
    assert type(restored) is type(error) and restored.code == error.code != "unspecified"
    assert (str(restored), restored.remedies) == (str(error), error.remedies)


def test_warning_has_a_code_and_renders_its_options():
    with warns_code("ambiguous_blank", 'Pass blank="missing".') as caught:
        warn("Pass ", Option("blank", "missing"), ".", code="ambiguous_blank")
    assert format_command_message(caught[0].message) == "Pass --blank missing."
