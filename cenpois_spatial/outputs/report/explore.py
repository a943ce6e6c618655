"""The interactive map that `Fit.explore` returns."""

from dataclasses import dataclass, field
from os import PathLike
from pathlib import Path

from markupsafe import Markup

from cenpois_spatial.errors import capture_warnings
from cenpois_spatial.outputs.adjustment import resolve_age_adjustment
from cenpois_spatial.outputs.labels import build_default_title
from cenpois_spatial.outputs.plots.fit_maps import get_fit_layout
from cenpois_spatial.outputs.report.context import ReportContext
from cenpois_spatial.outputs.report.indicators import build_indicators
from cenpois_spatial.outputs.report.page import render_page, write_page
from cenpois_spatial.outputs.report.page_data import build_page_data
from cenpois_spatial.results.estimates import Estimates

# The iframe isolates each map's styles and scripts from the notebook's and from other maps'.
_IFRAME_TEMPLATE = Markup(
    '<iframe sandbox="allow-scripts allow-downloads" title="{title}" srcdoc="{html}" '
    'style="width:100%;max-width:1100px;height:680px;border:0"></iframe>'
)


@dataclass(frozen=True)
class InteractiveMap:
    """An interactive map of a fit, which a notebook displays inline. `Fit.explore` creates it.

    Attributes
    ----------
    title : str
        The heading of the map.
    html : str
        The map as a self-contained HTML document, which needs no network.
    """

    title: str
    html: str = field(repr=False)

    def save(self, path: str | PathLike[str]) -> None:
        """Write the map as an HTML file.

        Parameters
        ----------
        path : str or path-like
            The file to write. An existing file is replaced, and missing directories are created.

        Returns
        -------
        None
        """
        write_page(self.html, Path(path).expanduser())

    def _repr_html_(self) -> str:
        return str(_IFRAME_TEMPLATE.format(title=self.title, html=self.html))


def build_interactive_map(fit: Estimates, title: str | None) -> InteractiveMap:
    """Return the interactive map of `fit`. Raise `DataError` if its areas have no geometry."""
    get_fit_layout(fit)  # Validates the geometry before any table is computed.
    context = ReportContext(fit, resolve_age_adjustment(fit, age=None, standard=None))
    title = build_default_title(fit) if title is None else str(title)
    with capture_warnings():  # The page shows them as each indicator's notes.
        data = build_page_data(context, build_indicators(context))
    return InteractiveMap(title, render_page("explore.html", data, title=title))
