"""Rendering of a template as one self-contained HTML document."""

import gzip
import json
from base64 import b64encode
from functools import cache
from importlib.resources import files
from pathlib import Path
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

_COMPRESSION_LEVEL = 6  # zlib's default, which is much faster than gzip's 9 and nearly as small.


@cache
def _get_environment() -> Environment:
    environment = Environment(
        loader=PackageLoader(__package__, "web"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.globals["read_asset"] = _read_asset
    return environment


def _read_asset(file_name: str) -> Markup:
    """Return a script or style sheet without its indentation, blank lines and `//` comment lines.

    No string literal in an asset may therefore span lines.
    """
    text = (files(__package__) / "web" / file_name).read_text(encoding="utf-8")
    lines = map(str.strip, text.splitlines())
    return Markup("".join(f"{line}\n" for line in lines if line and not line.startswith("//")))


def render_page(template_name: str, data: dict[str, Any], **variables: Any) -> str:
    """Return the HTML of a template, given the scripts' `data` and the template's other `variables`.

    `data` is embedded as gzipped JSON in base64, so that no text in it can close its element.
    """
    json_text = json.dumps(data, separators=(",", ":"), allow_nan=False)
    encoded_data = b64encode(gzip.compress(json_text.encode(), _COMPRESSION_LEVEL, mtime=0)).decode()
    template = _get_environment().get_template(template_name)
    return template.render(data=data, encoded_data=encoded_data, **variables)


def write_page(html: str, path: Path) -> None:
    """Write `html` to `path`, creating any missing parent directories."""
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(html, encoding="utf-8")
