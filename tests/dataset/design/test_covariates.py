import numpy as np

from tests.support.assertions import raises_code
from tests.support.county_tables import build_counts, prepare_counties


def test_columns_of_latent_terms_have_values_in_added_rows():
    table = build_counts(age=["5-14", "15-24", "NS"])[3:]
    table.loc[table.age == "NS", "deaths"] = np.nan
    problem = prepare_counties(table, "deaths ~ rw1(age) + iid(state)", blank="missing", absent="missing")
    assert (problem.strata, problem.age_column, len(problem.table)) == (["age"], "age", 18)
    assert problem.table[["age", "state"]].notna().all(axis=None)


def test_missing_or_incomplete_column_of_a_latent_term_raises():
    with raises_code("missing_column", "'region'"):
        prepare_counties(build_counts(), "deaths ~ iid(region)")
    with raises_code("missing_covariate", "'x'", "01001"):
        prepare_counties(build_counts().assign(x=[np.nan, 12.9, 11.3, 9.8, 15.9, 21.7]), "deaths ~ rw2(x)")
