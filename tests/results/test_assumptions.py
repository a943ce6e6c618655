"""The flagging of tables whose differences the model does not estimate."""

from tests.support.assertions import warns_code


def test_groups_that_no_term_distinguishes_are_flagged_unreliable(fit_utah, stratified_fit, stratified_table):
    additive_fit = fit_utah(stratified_table, "deaths ~ age + sex + poverty", departures=None)
    is_poor = stratified_table["poverty"].gt(15).rename("poor")
    for by in ("fips", "sex", ["state", "sex"], is_poor):
        assert additive_fit.rates(by, age="age")["reliable"].any()
    for by in (["fips", "sex"], ["age", "sex"], [is_poor, "sex"]):
        with warns_code("unmodelled_difference", "differences by sex the same for every"):
            table = additive_fit.compare_rates(by, "Female")
        assert table.attrs["notes"]
        assert not table["reliable"].any()
        assert stratified_fit.compare_rates(by, "Female")["reliable"].any()
    interaction_fit = fit_utah(stratified_table, "deaths ~ age * sex + sex * poverty", departures=None)
    assert all(interaction_fit.rates(by)["reliable"].any() for by in (["age", "sex"], [is_poor, "sex"]))
    with warns_code("unmodelled_difference"):
        assert not interaction_fit.rates(["fips", "sex"])["reliable"].any()
