"""Assembly of the HTML report from its header, sections, checks and page data."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

from cenpois_spatial.errors import DataError, DataWarning, capture_warnings
from cenpois_spatial.outputs.adjustment import AgeAdjustment, resolve_age_adjustment
from cenpois_spatial.outputs.labels import build_default_title
from cenpois_spatial.outputs.options import ReportOptions
from cenpois_spatial.outputs.plots.curves import Chart
from cenpois_spatial.outputs.report import header, sections
from cenpois_spatial.outputs.report.checks import convert_warnings, run_checks
from cenpois_spatial.outputs.report.context import ReportContext
from cenpois_spatial.outputs.report.forest import ForestTable
from cenpois_spatial.outputs.report.indicators import build_indicators
from cenpois_spatial.outputs.report.page import render_page, write_page
from cenpois_spatial.outputs.report.page_data import build_page_data, serialize_chart
from cenpois_spatial.results.estimates import Estimates


def write_report(
    fit: Estimates, path: Path, options: ReportOptions, adjustment: AgeAdjustment | None = None
) -> None:
    """Write the report of `fit` to `path`. Pass `adjustment` if it is already resolved from `options`."""
    if path.is_dir():
        raise DataError(
            f"{path} is a directory. Pass the path of a file, such as {path / 'report.html'}.",
            code="output_replaces_directory",
        )
    title = build_default_title(fit) if options.title is None else str(options.title)
    with capture_warnings() as warnings:
        adjustment = adjustment or resolve_age_adjustment(fit, options.age, options.standard)
        html = _render_report(ReportContext(fit, adjustment, options.forecast), title, warnings)
    write_page(html, path)


def _render_report(context: ReportContext, title: str, warnings: list[DataWarning]) -> str:
    """Return the report's HTML. `warnings` grows as tables are computed, so the checks are built last."""
    fit, adjustment = context.fit, context.adjustment
    data_description = header.build_data_description(context)
    residuals = fit.residual_table()
    data = {} if context.study.map is None else build_page_data(context, build_indicators(context))
    charts: list[Chart] = []
    return render_page(
        "report.html",
        title=title,
        findings=header.build_findings(context),
        data_description=data_description,
        trend_blocks=_tag_blocks(sections.build_trend_section(context), charts),
        group_blocks=_tag_blocks(sections.build_group_section(context), charts),
        effect_blocks=_tag_blocks(sections.build_effect_section(context), charts),
        outlier_blocks=_tag_blocks(sections.build_outlier_section(context), charts),
        technical_blocks=_tag_blocks(sections.build_technical_section(context, residuals), charts),
        methods=fit.methods(adjustment.standard if adjustment.is_applied else None),
        checks=[*run_checks(context, residuals), *convert_warnings(warnings)],
        data=data | {"charts": list(map(serialize_chart, charts))},
    )


def _tag_blocks(blocks: Iterable[sections.Block], charts: list[Chart]) -> list[tuple[str, Any]]:
    """Return each block with its type for the template. Append a chart to `charts`, and give its index."""
    tagged_blocks: list[tuple[str, Any]] = []
    for block in blocks:
        match block:
            case Chart():
                tagged_blocks.append(("chart", len(charts)))
                charts.append(block)
            case ForestTable():
                tagged_blocks.append(("forest", block))
            case str():
                tagged_blocks.append(("text", block))
            case _:
                tagged_blocks.append(("table", block))
    return tagged_blocks
