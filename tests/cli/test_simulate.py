"""Tests of `cenpois simulate`."""

import numpy as np
import pandas as pd

import cenpois_spatial as cp

BASE_COMMAND = "simulate --replicates 3 --methods censored --workers 1 --seed 4"


def test_table_equals_that_of_simulation_study(cenpois):
    assert cenpois(f"{BASE_COMMAND} --thresholds 7 --n 200").status == 0
    expected = cp.simulation_study([7], 3, 200, ["censored"], 4, workers=1).table
    np.testing.assert_allclose(pd.read_csv("output/simulation.csv")["mean"], expected["mean"])


def test_spatial_flag_runs_the_spatial_study(cenpois):
    assert cenpois(f"{BASE_COMMAND} --spatial --states WY --shares 0.5 --out maps").status == 0
    assert pd.read_csv("maps/simulation.csv")["share"].tolist() == [0.5]


def test_option_of_the_other_study_is_rejected(cenpois):
    assert "--n has no use" in cenpois(f"{BASE_COMMAND} --spatial --n 200").err
