"""The descriptive columns of `Fit.table`."""

import numpy as np
import pandas as pd

import cenpois_spatial as cp


def test_table_has_data_summary_followed_by_rates(stratified_fit, stratified_table):
    table, rows_by_sex = stratified_fit.table("sex", age="age"), stratified_table.groupby("sex")
    assert table["areas"].tolist() == [29, 29]
    np.testing.assert_allclose(table["exposure"], rows_by_sex["population"].sum())
    assert table["published"].tolist() == rows_by_sex["deaths"].sum().tolist()
    np.testing.assert_allclose(table["share_hidden"], rows_by_sex["deaths_low"].count() / rows_by_sex.size())
    pd.testing.assert_frame_equal(table.iloc[:, 4:], stratified_fit.rates("sex", age="age"))


def test_table_masks_small_published_counts():
    data = pd.DataFrame({"g": list("abcdd"), "y": [4, 0, 40, 0, 7], "n": 1e4})
    published = cp.fit_regression(data, "y ~ 1", population="n", censoring=(1, 9)).table("g")["published"]
    assert published.tolist() == [pd.NA, 0, 40, pd.NA]
