"""Small exports in CDC WONDER's layout, generated from known counts."""

import textwrap

import numpy as np
import pandas as pd

import cenpois_spatial as cp

WONDER_COLUMN_NAMES = {
    "state_fips": "State",
    "fips": "County",
    "year": "Year",
    "month": "Month",
    "age": "Ten-Year Age Groups",
    "sex": "Gender",
    "cause": "Cause of death",
}
ZERO_ROWS_MESSAGE = "Rows with zero Deaths are hidden. Use Quick Options above to show zero rows."
SUPPRESSED_ROWS_MESSAGE = (
    "Rows with suppressed Deaths are hidden. Use Quick Options above to show suppressed rows."
)
FOOTER_WIDTH = 72


def simulate_county_counts(states="WY", **options):
    """Return a simulated table of ids, strata, uncensored `deaths` and `population`."""
    table = cp.simulate_counties(states, **options)
    keys = [name for name in WONDER_COLUMN_NAMES if name in table]
    return table[keys].assign(deaths=table["true_deaths"], population=table["population"])


def build_export_text(
    table,
    *,
    suppressed_range=(1, 9),
    show_zeros=True,
    show_suppressed=True,
    totals=(),
    count="Deaths",
    dataset="Underlying Cause of Death, 2018-2023, Single Race",
    query=("States: Wyoming (56)",),
    date="Mar 4, 2024 9:15:02 AM",
    messages=None,
    footer=True,
):
    """Return the text of an export of `table`, whose keys are all columns but `deaths` and `population`.

    `suppressed_range` is the range of suppressed counts. `show_zeros` and `show_suppressed` are WONDER's
    options to show those rows. `totals` has the keys of each set of Total rows; () is the grand total.
    `count` is the name of the count column. The other arguments set the footer's entries, or omit the
    `footer`.
    """
    keys = [name for name in table if name not in ("deaths", "population")]
    group_names = [WONDER_COLUMN_NAMES.get(key, key) for key in keys]
    quoted_names = [f'"{name}{suffix}"' for name in group_names for suffix in ("", " Code")]
    lines = ["\t".join(['"Notes"', *quoted_names, count, "Population", "Crude Rate"])]
    rows = [("", row) for row in table.to_dict("records")]
    rows += [('"Total"', row) for total_keys in totals for row in _compute_totals(table, total_keys)]
    for note, row in rows:
        deaths = row["deaths"]
        is_suppressed = not isinstance(deaths, str) and suppressed_range[0] <= deaths <= suppressed_range[1]
        is_shown = show_suppressed if is_suppressed else show_zeros or deaths != 0
        if is_shown:
            lines.append(_format_row(note, row, keys, is_suppressed))
    if footer:
        if messages is None:
            options = {ZERO_ROWS_MESSAGE: show_zeros, SUPPRESSED_ROWS_MESSAGE: show_suppressed}
            messages = [message for message, is_shown in options.items() if not is_shown]
        parameters = [
            *query,
            f"Group By: {'; '.join(group_names)}",
            f"Show Zero Values: {show_zeros}",
            f"Show Suppressed: {show_suppressed}",
        ]
        lines += _format_footer(dataset, parameters, date, messages)
    return "\r\n".join(lines) + "\r\n"


def _compute_totals(table, keys):
    """Return the sums of `deaths` and `population` by `keys`, as records."""
    groups = table.groupby([table[name] for name in keys] or np.zeros(len(table)))
    return groups[["deaths", "population"]].sum().reset_index(drop=not keys).to_dict("records")


def _format_row(note, row, keys, is_suppressed):
    """Return the line for the record `row`, with empty cells for the `keys` that it lacks."""
    cells = [note]
    for key in keys:
        label = f"Place {row.get(key)}, US" if key.endswith("fips") else row.get(key)
        cells += [f'"{label}"', f'"{row[key]}"'] if key in row else ["", ""]
    deaths, rate = ("Suppressed", "Suppressed") if is_suppressed else (row["deaths"], "Unreliable")
    return "\t".join(map(str, [*cells, deaths, row["population"], rate]))


def _format_footer(dataset, parameters, date, messages):
    """Return the footer's lines, wrapped and quoted."""
    entries = ["---", f"Dataset: {dataset}", "Query Parameters:", *parameters]
    entries += ["---", f"Query Date: {date}", "---"]
    if messages:
        entries += ["Messages:", *(f"{number}. {text}" for number, text in enumerate(messages, 1)), "---"]
    entries += ["Caveats:", "1. Small counts are withheld, so that nobody can be identified."]
    return [
        f'"{line}"'
        for entry in entries
        for line in textwrap.wrap(entry, FOOTER_WIDTH, break_on_hyphens=False)
    ]


def write_export(path, table, **options):
    """Write `build_export_text` of `table` to `path`, and return `path`."""
    path.write_bytes(build_export_text(pd.DataFrame(table), **options).encode())
    return path
