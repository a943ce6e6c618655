"""The `Fit` object: immutability, reproducibility, documentation and argument errors."""

import inspect
import pickle
from functools import cached_property, partial

import pandas as pd
import pytest

import cenpois_spatial as cp
from cenpois_spatial.results.study import Study
from tests.support.assertions import raises_code


def test_fit_is_immutable_and_returns_copies(yearly_fit):
    with pytest.raises(AttributeError):
        yearly_fit.fixed = None
    with pytest.raises(AttributeError):
        del yearly_fit._problem
    for name in ("fixed", "rate_ratios", "hyper", "predictor", "areas", "trend"):
        original, table = getattr(yearly_fit, name).copy(), getattr(yearly_fit, name)
        table.iloc[0, 3 if name != "areas" else 4] = -99
        table.index.name = "changed"
        pd.testing.assert_frame_equal(getattr(yearly_fit, name), original)
    yearly_fit.diagnostics["strata"].append("changed")
    assert yearly_fit.diagnostics["strata"] == []


def test_refitting_and_pickling_reproduce_results(stratified_fit, fit_utah, stratified_table):
    rates = stratified_fit.rates("fips", age="age")
    for fit in (
        pickle.loads(pickle.dumps(stratified_fit)),
        fit_utah(stratified_table, stratified_fit.formula),
    ):
        pd.testing.assert_frame_equal(fit.areas, stratified_fit.areas)
        pd.testing.assert_frame_equal(fit.rates("fips", age="age"), rates)
    assert not stratified_fit.rates("fips", age="age", seed=1).equals(rates)


@pytest.mark.parametrize("public_class", [cp.Fit, Study])
def test_public_members_document_every_parameter_and_return_value(public_class):
    for name, member in inspect.getmembers(public_class):
        if name.startswith("_"):
            continue
        docstring = inspect.getdoc(member)
        assert "\nReturns\n-------\n" in docstring, name
        if isinstance(member, property | cached_property):
            continue
        section = docstring.partition("\nParameters\n----------\n")[2].partition("\n\n")[0]
        entries = [line.partition(" : ")[0] for line in section.splitlines() if not line.startswith(" ")]
        documented_names = [*entry.lstrip("*").split(", ") for entry in entries]
        assert documented_names == list(inspect.signature(member).parameters)[1:], name


@pytest.mark.parametrize(
    ("call_method", "code", "quoted_value"),
    [
        (lambda fit: fit.sample(0), "invalid_argument", "0"),
        (lambda fit: fit.sample(10**9), "size_limit", "rows × draws"),
        (lambda fit: fit.exceedance(0), "invalid_argument", "above 0"),
        (lambda fit: fit.trend, "no_time", "time="),
        (lambda fit: fit.change(), "no_time", "time="),
    ],
)
def test_invalid_request_raises_data_error(county_fit, call_method, code, quoted_value):
    with raises_code(code, quoted_value):
        call_method(county_fit)


def test_adjusted_map_requires_age_column(county_fit):
    with raises_code("no_age_column", "age="):
        county_fit.plot("adjusted")


def test_standard_without_age_raises_data_error(stratified_fit, yearly_fit):
    for method in [
        stratified_fit.rates,
        partial(stratified_fit.compare_rates, "sex"),
        partial(stratified_fit.ranks, "fips"),
        yearly_fit.plot_trend,
        partial(stratified_fit.plot, "rate"),
    ]:
        with raises_code("conflicting_arguments", "standard="):
            method(standard="who")


@pytest.mark.parametrize(
    ("method_name", "argument"), [("rates", "seed"), ("impute", "seed"), ("plot", "limits"), ("plot", "ax")]
)
def test_error_for_invalid_argument_names_that_argument(county_fit, method_name, argument):
    with raises_code("invalid_argument", f"{argument}="):
        getattr(county_fit, method_name)(**{argument: -1})
