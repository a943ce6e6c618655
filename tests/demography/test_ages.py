from itertools import pairwise
from math import inf

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import cenpois_spatial as cp
from cenpois_spatial.demography.ages import argsort_ages, parse_age_spans
from cenpois_spatial.demography.standards import compute_age_weights

US2000_TOTAL = 274_633_642


@pytest.mark.parametrize(
    ("labels", "edges"),
    [
        (["1", "1-4", "5-9"], [0, 1, 5, 10]),
        (["00 years", "01-04 years", "5 years"], [0, 1, 5, 6]),
        (["Under.40", "40.59", "60.69", "70+"], [0, 40, 60, 70, inf]),
        (["Y_LT1", "Y1-4", "Y_GE5"], [0, 1, 5, inf]),
        (["0-1", "1-4", "5-14"], [0, 1, 5, 15]),
        (["20-30", "30-40", "40-50"], [20, 30, 40, 50]),
        (["55-64", "over 65"], [55, 65, inf]),
        (["56-65", ">65"], [56, 66, inf]),
        (["75-84", 85], [75, 85, inf]),
        (["<1", "4-Jan", "9-May", "Oct-14"], [0, 1, 5, 10, 15]),
        (list(pd.cut([], [0, 18, 65, inf], right=False).categories), [0, 18, 65, inf]),
        (list(pd.cut([], [0, 17, 64], include_lowest=True).categories), [0, 18, 65]),
        ([0, 1, *range(5, 90, 5)], [0, 1, *range(5, 90, 5), inf]),
        (list(range(86)), [*range(86), inf]),
        ([30.0, 31.0, 32.0], [30, 31, 32, 33]),
    ],
)
def test_ambiguous_bounds_are_resolved_by_adjacent_groups(labels, edges):
    assert parse_age_spans(labels, "Ages") == list(pairwise(edges))


@pytest.mark.parametrize(
    "labels",
    [
        ["< 1 year", "1-4 years", "5-14 years", "15-24 years", "100+", "Not Stated"],
        ["< 1 hour", "1-23 hours", "1-6 days", "7-27 days", "28-364 days"],
        ["0-5 months", "6 months to 4 years", "5-11 years"],
        [2.5, 7.5, 12.5],
    ],
)
def test_argsort_ages_orders_labels_by_age(labels):
    shuffled = sorted(labels, key=str, reverse=True)
    assert [shuffled[i] for i in argsort_ages(shuffled)] == labels


def test_argsort_ages_returns_none_for_other_labels():
    assert argsort_ages(["young", "old"]) is None and argsort_ages(["0-4", "North"]) is None


def list_spellings(start, stop):
    """Return labels for the ages [`start`, `stop`)."""
    if stop == inf:
        templates = ["{}+", "{} +", "≥{}", ">= {}", "{} years and over", "{} or older", "{}plus"]
        return [template.format(start) for template in templates]
    last = stop - 1
    spellings = [f"{start}{separator}{last}" for separator in ("-", " to ", " - ", "_")]
    spellings += [f"{start:02}–{last:02}", f"{start}-<{stop}"]
    if start == 0:
        spellings += [f"{prefix}{stop}" for prefix in ("<", "< ", "under ", "less than ")]
        spellings += [f"≤{last}", f"{last} and under"]
    return spellings


@st.composite
def draw_age_groups(draw):
    """Draw a shuffled partition of the ages as (label, span) pairs, each label in its own format."""
    starts = [0, *(3 * edge for edge in sorted(draw(st.sets(st.integers(1, 33), min_size=1, max_size=8))))]
    groups = []
    for span in pairwise([*starts, inf]):
        prefix = draw(st.sampled_from(["", " ", "Age ", "aged ", "age_", "ages\u00a0"]))
        suffix = draw(st.sampled_from(["", " ", " years", " yrs", " years old", " y"]))
        convert_case = draw(st.sampled_from([str, str.upper, str.title]))
        groups.append((convert_case(prefix + draw(st.sampled_from(list_spellings(*span))) + suffix), span))
    return draw(st.permutations(groups))


@settings(max_examples=150)
@given(draw_age_groups())
def test_spans_do_not_depend_on_spelling_or_order(groups):
    labels, spans = zip(*groups, strict=True)
    assert parse_age_spans(labels, "Ages") == list(spans)
    assert compute_age_weights(labels, "us2000", "age")[1].sum() == pytest.approx(US2000_TOTAL)


def test_mutated_labels_give_positive_weights_or_raise_data_error():
    rng, accepted_count, characters = np.random.default_rng(0), 0, list("0123456789-+<>=≥.,[]() toyuvejan٣²")
    mutations = ["insert_character", "replace_character", "delete_label", "add_label", None, None]
    for _ in range(300):
        starts = [0, *sorted(rng.choice(range(5, 90, 5), rng.integers(1, 5), replace=False))]
        template = rng.choice(["{}-{}", "{} to {} years", "Age {}–{}", "[{}, {}]"])
        labels = [*(template.format(start, stop - 1) for start, stop in pairwise(starts)), f"{starts[-1]}+"]
        mutation, i = mutations[rng.integers(len(mutations))], rng.integers(len(labels))
        if mutation in ("insert_character", "replace_character"):
            offset = rng.integers(len(labels[i]))
            suffix_offset = offset + 1 if mutation == "replace_character" else offset
            labels[i] = labels[i][:offset] + rng.choice(characters) + labels[i][suffix_offset:]
        elif mutation == "delete_label":
            del labels[i]
        elif mutation == "add_label":
            labels.append("".join(rng.choice(characters, 3)))
        try:
            group_indices, populations = compute_age_weights(labels, "us2000", "age")
        except cp.DataError:
            assert mutation not in ("delete_label", None), labels
            continue
        accepted_count += 1
        assert (populations[group_indices] > 0).all() and populations.sum() < US2000_TOTAL + 1, labels
    assert accepted_count > 150
