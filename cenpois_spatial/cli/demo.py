"""The subcommand `cenpois demo`."""

from argparse import Namespace

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from cenpois_spatial.api import fit_spatial
from cenpois_spatial.cli.console import print_output, print_written_files
from cenpois_spatial.dataset.simulation import simulate_counties
from cenpois_spatial.geography.counties import us_counties
from cenpois_spatial.outputs.files.directories import stage_directory, validate_output_directory
from cenpois_spatial.outputs.files.file_names import RESULT_FILES
from cenpois_spatial.outputs.files.formats import write_csv, write_figure
from cenpois_spatial.outputs.files.writer import write_files
from cenpois_spatial.outputs.options import WriteOptions
from cenpois_spatial.outputs.plots.figures import render_off_screen
from cenpois_spatial.outputs.plots.panels import plot_panels

_OUTPUT_FILES = (*RESULT_FILES, "data.csv", "truth.png")
# The midpoint of the hidden range, 1 to 9.
_SUBSTITUTE_COUNT = 5
# The limits of the colour scale of relative risks, which all four maps share.
_RISK_LIMITS = (1 / 3, 3)


def run_command(args: Namespace) -> None:
    """Fit simulated counties, and write the results, the data and a map of the truth to `args.out`."""
    validate_output_directory(args.out, _OUTPUT_FILES, args.force)
    data = simulate_counties(args.states, seed=args.seed)
    hidden_count = data["deaths"].isna().sum()
    print_output(
        f"Simulated deaths in {len(data):,} counties, and hid the {hidden_count:,} counts of 1 to 9.\n"
    )
    published = data.drop(columns=["true_deaths", "true_rr"])
    fit = fit_spatial(
        us_counties(args.states), "deaths ~ poverty", data=published, area="fips", population="population"
    )
    areas = fit.areas.merge(data[["fips", "true_rr", "deaths", "population"]], on="fips")
    coverage = areas["true_rr"].between(areas["rr_lower"], areas["rr_upper"]).mean()
    correlation = np.log(areas["rr"]).corr(np.log(areas["true_rr"]))
    print_output(f"{fit}\n\nThe fitted and true log risks have a correlation of {correlation:.2f}.")
    print_output(f"The 95% intervals hold the true risk in {coverage:.0%} of the counties.\n")
    expected_counts = areas["population"] * data["true_deaths"].sum() / data["population"].sum()
    with stage_directory(args.out, RESULT_FILES) as staging_directory, render_off_screen():
        write_files(fit, staging_directory, WriteOptions(title="Simulated deaths"))
        write_csv(published.convert_dtypes(convert_string=False), staging_directory / "data.csv")
        write_figure(_plot_risk_maps(areas, expected_counts), staging_directory / "truth.png")
    print_written_files(args.out, _OUTPUT_FILES)


def _plot_risk_maps(areas: pd.DataFrame, expected_counts: pd.Series) -> Figure:
    """Map the true and the fitted relative risks, and the raw ones with and without substitution."""
    panels = {
        "True risk": "true_rr",
        "Fitted by this package": "rr",
        "As published": areas["deaths"] / expected_counts,
        f"With {_SUBSTITUTE_COUNT} for each hidden count": (
            areas["deaths"].fillna(_SUBSTITUTE_COUNT) / expected_counts
        ),
    }
    return plot_panels(areas, panels, what="rr", limits=_RISK_LIMITS, no_value="Hidden")
