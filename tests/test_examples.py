"""The manual and the notebooks: their code, their links and the list of public names."""

import inspect
import os
import re
import sys
from pathlib import Path

import matplotlib.pyplot as plt
import nbformat
import pytest
from nbclient import NotebookClient

import cenpois_spatial as cp
from cenpois_spatial.pipeline.options import FileOptions
from tests.support.wonder_exports import build_export_text, simulate_county_counts

# `make test-released` points this at the manual of an earlier release.
ROOT = Path(os.environ.get("CENPOIS_MANUAL") or Path(__file__).resolve().parents[1])
PYTHON_BLOCK = re.compile(r"^```python\n(.*?)^```", re.DOTALL | re.MULTILINE)
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])
PAGES_WITH_CODE = [page for page in PAGES if PYTHON_BLOCK.search(page.read_text())]


@pytest.fixture
def working_directory(tmp_path, monkeypatch):
    """An empty working directory, with the examples set to quick mode and the command on the PATH."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("CENPOIS_QUICK", "1")
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=":")
    plt.switch_backend("agg")
    yield tmp_path
    plt.close("all")


@pytest.mark.parametrize("page", PAGES_WITH_CODE, ids=lambda path: path.name)
def test_page_runs(page, working_directory):
    if page.name == "README.md":
        # The README's example reads an export that the user has downloaded.
        export = working_directory / re.search(r'"(.+\.txt)"', page.read_text())[1]
        export.write_text(build_export_text(simulate_county_counts(None), query=()))
    text, namespace = page.read_text(), {"__name__": "__main__"}
    for block in PYTHON_BLOCK.finditer(text):
        # Leading newlines align the line numbers of a traceback with those of the page.
        padding = "\n" * text.count("\n", 0, block.start(1))
        exec(compile(padding + block[1], page, "exec"), namespace)


@pytest.mark.parametrize("path", sorted(ROOT.glob("notebooks/*.ipynb")), ids=lambda path: path.name)
def test_notebook_runs_and_is_stored_without_outputs(path, working_directory):
    notebook = nbformat.read(path, as_version=4)
    assert not any(cell.get("outputs") for cell in notebook.cells)
    NotebookClient(notebook, timeout=600, kernel_name="python3").execute()
    assert any(cell.get("outputs") for cell in notebook.cells)


def is_valid_link(page, file, anchor):
    """Return whether `file`, relative to `page`, exists and has a heading for `anchor`."""
    target = page.parent / file if file else page
    if not anchor or not target.exists():
        return target.exists()
    headings = re.findall(r"^#+ (.*)", PYTHON_BLOCK.sub("", target.read_text()), re.MULTILINE)
    return anchor in [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]


def test_relative_links_have_existing_targets():
    broken_links = [
        f"{page.name}: {file}#{anchor}"
        for page in PAGES
        for file, anchor in re.findall(
            r"\]\(([\w./-]*)(?:#([\w-]*))?\)", PYTHON_BLOCK.sub("", page.read_text())
        )
        if not is_valid_link(page, file, anchor)
    ]
    assert not broken_links


def test_api_page_lists_every_public_name_and_parameter():
    documented_names = set(
        re.findall(r"\w+", " ".join(re.findall(r"`(.*?)`", (ROOT / "docs/api.md").read_text())))
    )
    public_objects = {name: getattr(cp, name) for name in cp.__all__}
    public_objects |= {name: getattr(cp.Fit, name) for name in dir(cp.Fit) if not name.startswith("_")}
    functions = [FileOptions.__init__, *filter(inspect.isfunction, public_objects.values())]
    arguments = {
        name
        for function in functions
        for name, argument in inspect.signature(function).parameters.items()
        if argument.kind not in (argument.VAR_POSITIONAL, argument.VAR_KEYWORD)
    }
    assert {*public_objects, *arguments} - documented_names == {"self", "file"}  # In `fit_file` it is `path`.
