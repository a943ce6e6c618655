"""Record the results on a directory of data files, or compare the results with a recording.

A refactoring must leave the results unchanged. Record with the old code and compare with the new:

    python benchmarks/snapshot.py record build/snapshot
    python benchmarks/snapshot.py compare build/snapshot [SUBSTRING ...]

The files are those of the directory `shared` beside the clone, or of `--shared`. Substrings select cases.
The wording of a message is not compared: a refusal is identified by the options that it names.
"""

import argparse
import os
import pickle
import sys
import warnings
from collections.abc import Iterator
from contextlib import chdir
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import cenpois_spatial as cp

TOLERANCE = 1e-6
# The table of areas is slow on larger fits.
MAX_ROWS_FOR_RISKS = 5_000
DIRECTORIES = ("data/wonder", "data/tables", "data/classic", "faults/resolved")
RHODE_ISLAND = {"population_file": "ri_pop.csv"}
# Every table is fitted with default options. These are further cases, for files that need options.
EXTRA_OPTIONS: dict[str, list[dict[str, Any]]] = {
    "us_assault_2015_2017_county.txt": [{"totals": "us_assault_2015_2017_state.txt"}],
    "us_county_cause_resaved.csv": [
        {"where": {"Cause of death": "Acute myocardial infarction, unspecified"}}
    ],
    "us_covid_six_months.txt": [{"states": ["OH", "PA"]}],
    "us_heart_age_provisional.txt": [{"states": ["PA"]}],
    "epilepsy_county.csv": [
        {"censoring": (1, 9), "totals": "epilepsy_state.csv"},
        {
            "censoring": (1, 9),
            "covariates": "epilepsy_county_covariates.csv",
            "states": ["OH", "CT"],
            "formula": "deaths ~ C(rucc_code)",
        },
        {"censoring": (1, 9), "by": "state", "states": ["ME", "NH"], "workers": 1},
    ],
    "epilepsy_county_year.csv": [{"censoring": (1, 9), "states": ["PA", "CT"]}],
    "us_firearm_homicide_county_year.csv": [{"states": ["OH"]}],
    "us_covid_deaths_county_2021.csv": [
        {"formula": "`Deaths involving COVID-19` ~ 1", "blank": (1, 9), "absent": "zero"}
    ],
    "us_drug_deaths_age_25_34.txt": [{"states": ["CT"]}],
    "us_lung_cancer_deaths_profiles.csv": [{"period": "2011-2015", "censoring": (0, 15)}],
    "ma_blood_lead.csv": [
        {"states": ["MA"], "markers": {"NS": (1, 5)}, "population": "Lead Screening Count"}
    ],
    "scotland_lip.csv": [{"map": "scotland.gpkg", "formula": "cases ~ aff"}],
    "penn_lung.csv": [{"map": "penn.geojson", "censoring": (1, 9)}],
    "michigan_heart.csv": [{"censoring": (1, 9)}],
    "ohio_lung.csv": [
        {"map": "ohio.gpkg", "area": "NAME", "population": "n", "formula": "y ~ C(gender) + C(race)"}
    ],
    "twelve_months.csv": [{"population_file": "ri_pop_years.csv"}],
    "three_months.csv": [RHODE_ISLAND],
    "quarters.csv": [RHODE_ISLAND],
    "through_last_week.txt": [RHODE_ISLAND],
    "ri_deaths.csv": [{"population_file": "pop_with_all_ages.csv"}, {"population_file": "pop_by_date.csv"}],
    "ages_without_population.csv": [{"where": {"age": "85+"}, **RHODE_ISLAND}],
    "small_rows_dropped.csv": [{"absent": (1, 9)}],
    "blank_and_small.csv": [{"blank": "censored", "censoring": (1, 4)}, {"blank": (1, 4)}],
    "nj_deaths.csv": [{"covariates": "covariate_999.csv"}, {"covariates": "covariate_x.csv"}],
    "births_first.csv": [{"population": "live_births"}],
    "count_headings.csv": [{"population": "NumberTested", "family": "binomial"}],
    "weeks.csv": [{"time": "week"}],
    "hidden_denominator.csv": [{"population": "tested"}],
    "zone_counts.csv": [
        {"area": "zone", "map": "gappy.geojson", "population_file": "zones_pop_same.csv"},
        {"area": "zone", "map": "zones.geojson", "map_area": "NAME", "population_file": "zones_pop.csv"},
    ],
    "alaska.csv": [{"population_file": "alaska_pop.csv"}],
}


def summarize_fit(fit: Any) -> dict[str, Any]:
    """Return the tables and facts that identify a fit, or each fit of a mapping."""
    if not isinstance(fit, cp.Fit):
        return {f"{key}: {name}": item for key in fit for name, item in summarize_fit(fit[key]).items()}
    return {
        "formula": fit.formula,
        "terms": list(fit.terms),
        "unit": fit.study.unit,
        "fixed": fit.fixed,
        "hyper": fit.hyper,
        "predictor": fit.predictor,
        "rates": fit.rates(draws=100) if fit.study.unit else None,
        "risks": fit.areas.filter(regex="^(rr|p_exceed|n_)")
        if len(fit.predictor) < MAX_ROWS_FOR_RISKS
        else None,
        "coverage": pd.DataFrame(fit.coverage()),
    }


def run_case(function_name: str, file_name: str, options: dict[str, Any]) -> dict[str, Any]:
    """Return the summary of one call, or the options that its refusal names."""
    with warnings.catch_warnings(record=True, action="always") as caught:
        try:
            result = getattr(cp, function_name)(file_name, **options)
            summary = summarize_fit(result) if function_name == "fit_file" else {"table": result}
        except cp.DataError as error:
            return {"refusal": sorted({option.name for option in error.remedies}), "message": str(error)}
    return summary | {"warning_count": sum(issubclass(item.category, cp.DataWarning) for item in caught)}


def list_cases(shared: Path) -> Iterator[tuple[str, Path, dict[str, Any]]]:
    """Yield the function name, the file and the options of each case."""
    for file in sorted(file for directory in DIRECTORIES for file in (shared / directory).iterdir()):
        if file.suffix in (".gpkg", ".geojson"):
            yield "read_map", file, {}
        elif file.suffix in (".csv", ".txt"):
            yield "read_table", file, {}
            yield "read_wonder", file, {}
            for options in [{}, *EXTRA_OPTIONS.get(file.name, [])]:
                yield "fit_file", file, options | {"progress": False}


def describe_difference(expected: Any, actual: Any) -> str | None:
    """Return how two values differ, or None if they are equal within `TOLERANCE`."""
    if not (isinstance(expected, pd.DataFrame) and isinstance(actual, pd.DataFrame)):
        return None if np.array_equal(expected, actual) else f"{expected!r:.200} became {actual!r:.200}"
    try:
        pd.testing.assert_frame_equal(expected, actual, rtol=TOLERANCE, atol=TOLERANCE)
    except AssertionError as error:
        return " ".join(str(error).split())[:300]
    return None


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("action", choices=["record", "compare"])
    parser.add_argument("directory", type=Path)
    parser.add_argument("substrings", nargs="*")
    parser.add_argument("--shared", type=Path, default=Path(__file__).resolve().parents[2] / "shared")
    arguments = parser.parse_args()
    os.environ["CENPOIS_CENSUS"] = str(arguments.shared.resolve() / "census" / "datasets")
    arguments.directory.mkdir(parents=True, exist_ok=True)
    case_count = changed_count = 0
    for index, (function_name, file, options) in enumerate(list_cases(arguments.shared.resolve())):
        label = f"{function_name} {file.parent.name}/{file.name} {options}"
        if not all(substring in label for substring in arguments.substrings):
            continue
        with chdir(file.parent):
            actual = run_case(function_name, file.name, options)
        recording, case_count = arguments.directory / f"{index}.pickle", case_count + 1
        if arguments.action == "record":
            recording.write_bytes(pickle.dumps(actual))
            if function_name == "fit_file":
                print(label, actual.get("message", "fitted")[:200], flush=True)
            continue
        expected = pickle.loads(recording.read_bytes())
        names = sorted((expected.keys() | actual.keys()) - {"message"})
        differences = {name: describe_difference(expected.get(name), actual.get(name)) for name in names}
        if any(differences.values()):
            changed_count += 1
            print(label, actual.get("message", ""))
            print(*(f"    {name}: {text}" for name, text in differences.items() if text), sep="\n")
    print(f"{case_count} cases, {changed_count} changed")
    return int(changed_count > 0 or case_count == 0)


if __name__ == "__main__":
    sys.exit(main())
