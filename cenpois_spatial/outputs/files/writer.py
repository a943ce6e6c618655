"""The writer of a fit's result files: its tables, report, map and saved state."""

from pathlib import Path

from cenpois_spatial._utils.validation import validate_integer
from cenpois_spatial.errors import capture_warnings, warn
from cenpois_spatial.outputs.adjustment import resolve_age_adjustment
from cenpois_spatial.outputs.files.directories import stage_directory, validate_output_directory
from cenpois_spatial.outputs.files.file_names import REPLACED_FILES, RESULT_FILES
from cenpois_spatial.outputs.files.formats import write_csv, write_figure, write_geopackage
from cenpois_spatial.outputs.files.result_tables import build_area_table, generate_tables
from cenpois_spatial.outputs.labels import build_default_title
from cenpois_spatial.outputs.options import MapOptions, WriteOptions
from cenpois_spatial.outputs.plots.figures import render_off_screen
from cenpois_spatial.outputs.plots.fit_maps import plot_map
from cenpois_spatial.outputs.plots.layout import has_geometry
from cenpois_spatial.outputs.report.writer import write_report
from cenpois_spatial.results.estimates import Estimates


def write_fit(fit: Estimates, directory: Path, options: WriteOptions, *, force: bool) -> list[Path]:
    """Write all result files to `directory`, or none on an error, and return their paths."""
    validate_output_directory(directory, REPLACED_FILES, force, fit.diagnostics.get("inputs", ()))
    with stage_directory(directory, REPLACED_FILES) as staging_directory:
        write_files(fit, staging_directory, options)
    return [directory / name for name in RESULT_FILES if (directory / name).exists()]


def write_files(fit: Estimates, directory: Path, options: WriteOptions) -> None:
    """Write the tables, the report, the map and any saved fit to the empty `directory`."""
    # A table may be shared without its report, so each has its own flag for an unconverged fit.
    flag_columns = {} if fit.diagnostics["converged"] else {"converged": False}
    with capture_warnings() as warnings:
        # Computed before the draws are cached, to lower the peak memory.
        areas = None if fit.study.map is None else build_area_table(fit)
        adjustment = resolve_age_adjustment(fit, options.age, options.standard)
        if adjustment.error is not None:
            warn("Rates are not age-adjusted. ", adjustment.error, code="rates_not_adjusted")
        forecast_steps = validate_integer("forecast", options.forecast, 0)
        for file_name, table in generate_tables(fit, adjustment, forecast_steps):
            write_csv(table.assign(**flag_columns), directory / file_name)
        write_report(fit, directory / "report.html", options, adjustment)
    # Several tables may issue the same warning.
    for warning in {str(warning): warning for warning in warnings}.values():
        warn(warning, code=warning.code)
    if areas is not None and has_geometry(areas):
        write_geopackage(areas.assign(**flag_columns), directory / "areas.gpkg")
        map_options = MapOptions(title=options.title or build_default_title(fit))
        with render_off_screen():
            ax = plot_map(fit, "rr", ax=None, age=None, standard=None, options=map_options)
            write_figure(ax.figure, directory / "map.png")
    if options.save:
        fit.save(directory / "fit.cenpois")
