"""The subcommand `cenpois compare`."""

from argparse import Namespace
from dataclasses import replace

import pandas as pd

from cenpois_spatial.analyses.comparison.compare import compare_methods
from cenpois_spatial.cli.arguments import build_file_options
from cenpois_spatial.cli.console import print_output, print_written_files
from cenpois_spatial.outputs.files.directories import (
    compute_file_digest,
    stage_directory,
    validate_output_directory,
)
from cenpois_spatial.outputs.files.formats import write_csv, write_figure
from cenpois_spatial.outputs.plots.figures import render_off_screen
from cenpois_spatial.pipeline.plan import make_plan
from cenpois_spatial.pipeline.preview import format_preview

_OUTPUT_FILES = ("comparison.csv", "comparison.png", "risks.csv")


def run_command(args: Namespace) -> None:
    """Compare the methods on `args.file`, and write the tables and the chart to `args.out`."""
    options = build_file_options(args)
    if args.thresholds:
        # The export's totals do not describe the cells that a threshold hides.
        options = replace(options, no_totals=True)
    input_digests = [compute_file_digest(path) for path in options.list_input_paths()]
    validate_output_directory(args.out, _OUTPUT_FILES, args.force, input_digests)
    plan = make_plan(options, needs_map=False, no_map=args.no_map, truth=args.truth)
    print_output(format_preview(plan))
    fit_options = plan.spec.to_keywords()
    # `to_keywords` omits departures="auto", which is not the default of `compare_methods`.
    fit_options["departures"] = options.departures
    comparison = compare_methods(
        plan.data,
        plan.spec.formula,
        gdf=plan.gdf,
        methods=args.methods,
        truth=args.truth,
        thresholds=args.thresholds,
        seed=args.seed,
        workers=args.workers,
        **fit_options,
    )
    print_output(f"\n{comparison}\n")
    with stage_directory(args.out, _OUTPUT_FILES) as staging_directory, render_off_screen():
        write_csv(comparison.table, staging_directory / "comparison.csv")
        write_figure(comparison.plot(), staging_directory / "comparison.png")
        if comparison.risks is not None:
            write_csv(_flatten_risk_table(comparison.risks), staging_directory / "risks.csv")
    print_written_files(args.out, _OUTPUT_FILES)


def _flatten_risk_table(risks: pd.DataFrame) -> pd.DataFrame:
    """Return `risks` with its index as columns, and a column (5, "sae") renamed to "sae_under_5"."""
    if isinstance(risks.columns, pd.MultiIndex):
        risks = risks.set_axis([f"{method}_under_{threshold}" for threshold, method in risks.columns], axis=1)
    return risks.reset_index()
