"""The public names have documented parameters, visible signatures, and errors with codes."""

import ast
import inspect
import re
from dataclasses import MISSING, fields
from pathlib import Path

import pytest

import cenpois_spatial as cp
from cenpois_spatial.many import Batch, Fits
from cenpois_spatial.pipeline.options import FileOptions
from cenpois_spatial.terms.fit_spec import FitSpec


def list_public_functions():
    functions = {name: value for name in cp.__all__ if inspect.isfunction(value := getattr(cp, name))}
    for owner in (cp.Fit, Fits, Batch):
        for name, method in inspect.getmembers(owner, inspect.isfunction):
            if not name.startswith("_") and method.__module__.startswith("cenpois_spatial"):
                functions[f"{owner.__name__}.{name}"] = method
    return functions


PUBLIC_FUNCTIONS = list_public_functions()


@pytest.mark.parametrize("name", PUBLIC_FUNCTIONS)
def test_docstring_lists_every_parameter_and_the_result(name):
    docstring, signature = inspect.getdoc(PUBLIC_FUNCTIONS[name]), inspect.signature(PUBLIC_FUNCTIONS[name])
    section = re.search(r"^Parameters\n-+\n(.*?)(?=^\w+\n-+\n|\Z)", docstring, re.DOTALL | re.MULTILINE)
    entries = re.findall(r"^(\S[^:\n]*)", section[1], re.MULTILINE) if section else []
    documented = {word for entry in entries for word in re.findall(r"\w+", entry)}
    assert documented == signature.parameters.keys() - {"self"}
    assert signature.return_annotation is None or re.search(
        r"^(Returns|Yields)\n-+$", docstring, re.MULTILINE
    )


@pytest.mark.parametrize(
    ("function", "spec_type", "other_parameters", "other_fields"),
    [
        (cp.fit_spatial, FitSpec, {"gdf", "data", "progress"}, {"original_names"}),
        (cp.fit_file, FileOptions, {"path"}, {"file"}),
    ],
)
def test_signature_matches_its_specification(function, spec_type, other_parameters, other_fields):
    parameters = inspect.signature(function).parameters
    assert parameters.keys() - other_parameters == {field.name for field in fields(spec_type)} - other_fields
    for field in fields(spec_type):
        if field.default not in (MISSING, ()):
            assert parameters[field.name].default == field.default, field.name


def test_every_error_and_warning_has_a_code():
    calls = [
        (file.name, node)
        for file in Path(cp.__file__).parent.rglob("*.py")
        for node in ast.walk(ast.parse(file.read_text(encoding="utf-8")))
        if isinstance(node, ast.Call)
        and getattr(node.func, "id", "") in ("DataError", "ConvergenceError", "warn")
    ]
    without_code = [
        f"{name}:{call.lineno}" for name, call in calls if all(item.arg != "code" for item in call.keywords)
    ]
    assert calls and not without_code
