"""The national report's build time and size, and its load time and input latency in Chromium.

Pass case names to run only those: python benchmarks/report.py nation "20 years"
"""

import os
import shutil
import statistics
import sys
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from measurement import MeasurementTable, bind_county_fit, get_file_megabytes, measure_seconds
from playwright.sync_api import sync_playwright

import cenpois_spatial as cp

# For each case: the arguments of `simulate_counties`, and the target size of its report in megabytes.
CASES = {
    "nation": ({}, 1.5),
    "22 strata": ({"ages": True}, 1.5),
    "20 years": ({"years": range(2000, 2020)}, 1.5),
    "22 strata by 5 years": ({"ages": True, "years": range(2015, 2020)}, None),
}
CHROMIUM_FLAGS = [
    "--disable-gpu",
    "--disable-quic",
    "--disable-background-networking",
    "--disable-component-update",
]
# A JavaScript promise that resolves at the end of the next frame.
NEXT_FRAME_PROMISE = "new Promise((resolve) => requestAnimationFrame(() => setTimeout(resolve)))"
# A JavaScript function that sets a control's value, and returns the milliseconds until the next frame ends.
TIME_CHANGE_FUNCTION = f"""async ([id, value]) => {{
  const startTime = performance.now(), control = Object.assign(document.getElementById(id), {{value}});
  for (const eventType of ["input", "change"]) control.dispatchEvent(new Event(eventType));
  await {NEXT_FRAME_PROMISE};
  return performance.now() - startTime;
}}"""


def load_report(page, report_path):
    """Open `report_path` in `page`, and wait until its table of areas has been rendered."""
    page.goto("about:blank")
    page.goto(report_path.as_uri())
    page.wait_for_function("document.querySelector('#areas td')")
    page.evaluate(NEXT_FRAME_PROMISE)


def measure_case(measurements, name, page, report_path):
    """Write the report of the case `name` to `report_path`, and measure it in `page`."""
    table_options, max_megabytes = CASES[name]
    formula = "deaths ~ age + sex" if "ages" in table_options else "deaths ~ poverty"
    time_column = "year" if "years" in table_options else None
    fit = bind_county_fit(cp.simulate_counties(**table_options), formula=formula, time=time_column)()
    measurements.add_row(
        f"{name}: building, draws included", measure_seconds(partial(fit.report, report_path))
    )
    measurements.add_row(f"{name}: size", get_file_megabytes(report_path), "MB", max_megabytes)
    seconds = measure_seconds(partial(load_report, page, report_path), 3)
    measurements.add_row(f"{name}: opening", seconds, target=2)
    page.locator("#map").scroll_into_view_if_needed()
    changes_by_control = {"layer": [("show", key) for key in ("rate", "rr", "rank")]}
    if time_column:
        changes_by_control["year"] = [("time", time_index) for time_index in range(4)]
    for control, changes in changes_by_control.items():
        milliseconds = statistics.median(page.evaluate(TIME_CHANGE_FUNCTION, change) for change in changes)
        measurements.add_row(f"{name}: a change of {control}", milliseconds, "ms", target=100)


def main(case_names):
    measurements, is_root = MeasurementTable(), hasattr(os, "geteuid") and os.geteuid() == 0
    with TemporaryDirectory() as directory, sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=shutil.which("chromium"), args=CHROMIUM_FLAGS, chromium_sandbox=not is_root
        )
        page = browser.new_page(offline=True)
        for name in case_names:
            measure_case(measurements, name, page, Path(directory, "report.html"))
    return measurements.exit_status


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:] or CASES))
