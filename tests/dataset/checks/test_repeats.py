import pandas as pd
import pytest

from tests.support.assertions import raises_code
from tests.support.county_tables import build_map, build_shared_counts, prepare_counties


def test_identical_rows_raise():
    with raises_code("duplicate_rows", "2 rows", "01001"):
        prepare_counties(pd.concat([build_shared_counts(), build_shared_counts()[:1]]))


@pytest.mark.parametrize("has_distinct_populations", [False, True])
def test_counts_copied_by_a_merge_raise(has_distinct_populations):
    zip_codes = pd.DataFrame(
        {"fips": build_map().fips.repeat([3, 1, 2, 4, 1, 2]), "zip": range(35000, 35013)}
    )
    merged = build_shared_counts().merge(zip_codes)
    if has_distinct_populations:
        merged["population"] += merged.zip
    with raises_code("copied_counts", "differ in zip"):
        prepare_counties(merged)


def test_one_area_repeated_by_a_merge_raises():
    with raises_code("shared_population", "differ in zip"):
        prepare_counties(
            pd.concat([build_shared_counts(), build_shared_counts()[:1]]).assign(zip=range(35000, 35007))
        )
