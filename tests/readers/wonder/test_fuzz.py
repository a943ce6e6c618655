"""Randomized tests of `read_wonder`."""

import random
import warnings

import numpy as np
import pandas as pd
from hypothesis import given
from hypothesis import strategies as st

import cenpois_spatial as cp
from tests.support.wonder_exports import build_export_text, simulate_county_counts

INSERTIONS = [
    *("", "\t", '"', ",", "\n", "Total", "Suppressed", "---"),
    *("-1", "1e9", "9" * 30, "é", ":", "(99)", "²"),
]
TRIAL_COUNT = 200


def corrupt_text(text, rng):
    """Return `text` after one to three random edits. The header line is edited more often than others."""
    lines = text.splitlines()
    for _ in range(rng.randint(1, 3)):
        index = rng.choice([0, rng.randrange(len(lines)), rng.randrange(len(lines))])
        insertion = rng.choice(INSERTIONS)
        head, line, tail = lines[:index], lines[index], lines[index + 1 :]
        cells = line.split("\t")
        column, offset = rng.randrange(len(cells)), rng.randint(0, len(line))
        edits = {
            "delete line": [*head, *tail],
            "duplicate line": [*head, line, line, *tail],
            "truncate file": [*head, line[:offset]],
            "insert text": [*head, line[:offset] + insertion + line[offset:], *tail],
            "replace cell": [*head, "\t".join([*cells[:column], insertion, *cells[column + 1 :]]), *tail],
            "delete column": [delete_field(line, column) for line in lines],
        }
        lines = rng.choice(list(edits.values())) or [""]
    return "\n".join(lines)


def delete_field(line, column):
    fields = line.split("\t")
    return "\t".join(fields[:column] + fields[column + 1 :])


def test_corrupt_export_gives_valid_bounds_or_raises_data_error(tmp_path):
    counts = simulate_county_counts("DE", years=[2019, 2020])
    text = build_export_text(
        counts, show_zeros=False, totals=[("fips",), ()], query=["States: Delaware (10)"]
    )
    rng, file, success_count = random.Random(0), tmp_path / "export.txt", 0
    for _ in range(TRIAL_COUNT):
        file.write_text(corrupt_text(text, rng), encoding="utf-8")
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", cp.DataWarning)
            try:
                cells = cp.read_wonder(file, population=counts.drop(columns="deaths"))
            except cp.DataError:
                continue
        success_count += 1
        bounded_cells = cells.dropna(subset="deaths_low")
        assert bounded_cells["deaths_low"].between(0, bounded_cells["deaths_high"]).all()
    assert 0.2 * TRIAL_COUNT < success_count < 0.9 * TRIAL_COUNT


@given(
    st.lists(st.sampled_from([0, 1, 9, 10, 1234]), min_size=12, max_size=12).filter(
        lambda counts: max(counts[:2]) > 9
    ),
    st.booleans(),
    st.booleans(),
    st.permutations(range(12)),
)
def test_bounds_contain_true_counts_for_any_row_order_and_omissions(
    tmp_path_factory, deaths, zeros, suppressed, order
):
    levels = {"fips": ["10001", "10003", "10005"], "year": [2019, 2020], "sex": ["Female", "Male"]}
    table = pd.MultiIndex.from_product(levels.values(), names=levels).to_frame(index=False)
    table = table.assign(deaths=deaths, population=range(5000, 5012))
    query = ["States: Delaware (10)", "Year/Month: 2019; 2020", "Gender: Female; Male"]
    file = tmp_path_factory.getbasetemp() / "export.txt"
    file.write_text(
        build_export_text(table.iloc[order], show_zeros=zeros, show_suppressed=suppressed, query=query)
    )
    cells = cp.read_wonder(file, population=table.drop(columns="deaths")).sort_values(list(levels))
    assert cells["population"].tolist() == table["population"].tolist()
    assert ((cells["deaths_low"] <= deaths) & (cells["deaths_high"] >= deaths)).all()
    assert (cells["deaths_high"] <= np.maximum(deaths, 9)).all()
