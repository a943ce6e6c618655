"""The subcommand `cenpois simulate`."""

from argparse import Namespace

from cenpois_spatial.analyses.comparison.simulation import simulation_study
from cenpois_spatial.analyses.comparison.spatial_study import SpatialStudy, spatial_study
from cenpois_spatial.cli.console import print_output, print_written_files
from cenpois_spatial.errors import DataError
from cenpois_spatial.outputs.files.directories import stage_directory, validate_output_directory
from cenpois_spatial.outputs.files.formats import write_csv, write_figure
from cenpois_spatial.outputs.plots.figures import render_off_screen

_OUTPUT_FILES = ("simulation.csv", "simulation.png", "maps.png")
_COMMON_OPTIONS = ("replicates", "methods", "seed", "workers")
_REGRESSION_OPTIONS = ("thresholds", "n")
_SPATIAL_OPTIONS = ("shares", "states")


def run_command(args: Namespace) -> None:
    """Run the regression study or the spatial study, and write its table and charts to `args.out`."""
    _validate_study_options(args)
    validate_output_directory(args.out, _OUTPUT_FILES, args.force)
    option_names = (*_COMMON_OPTIONS, *_REGRESSION_OPTIONS, *_SPATIAL_OPTIONS)
    options = {name: value for name in option_names if (value := getattr(args, name)) is not None}
    study = spatial_study(**options) if args.spatial else simulation_study(**options)
    print_output(f"{study}\n")
    with stage_directory(args.out, _OUTPUT_FILES) as staging_directory, render_off_screen():
        write_csv(study.table, staging_directory / "simulation.csv")
        write_figure(study.plot(), staging_directory / "simulation.png")
        if isinstance(study, SpatialStudy):
            write_figure(study.plot_maps(), staging_directory / "maps.png")
    print_written_files(args.out, _OUTPUT_FILES)


def _validate_study_options(args: Namespace) -> None:
    """Raise `DataError` if `args` has an option of the study that it does not select."""
    for name in _REGRESSION_OPTIONS if args.spatial else _SPATIAL_OPTIONS:
        if getattr(args, name) is not None:
            raise DataError(
                f"--{name} has no use {'with' if args.spatial else 'without'} --spatial.",
                code="conflicting_arguments",
            )
