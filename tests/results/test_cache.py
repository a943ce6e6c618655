"""The cache of a fit's tables."""

from tests.support.assertions import warns_code


def test_cached_table_is_copy_and_repeats_warning_with_its_code(stratified_fit):
    by = {"fips": {"49035": "A", "49999": "A"}}
    for _ in range(2):
        with warns_code("unmatched_mapping_keys", "49999"):
            table = stratified_fit.rates(by)
        assert table["mean"].item() > 0 and not table.attrs["notes"]
        table["mean"] = 0
        table.attrs["notes"].append("changed")


def test_unseeded_table_is_not_cached(stratified_fit):
    assert not stratified_fit.rates(seed=None, draws=5).equals(stratified_fit.rates(seed=None, draws=5))
