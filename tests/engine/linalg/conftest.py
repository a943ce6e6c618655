import pytest

from cenpois_spatial.engine.linalg.solvers import SOLVER_VARIABLE, load_cholmod


@pytest.fixture(scope="session")
def cholmod_installation():
    """A usable CHOLMOD. Without one, the test is skipped."""
    if isinstance(error := load_cholmod(), Exception):
        pytest.skip(f"CHOLMOD is unavailable: {error}")


@pytest.fixture(scope="module", params=["cholmod", "superlu"])
def solver_name(request):
    """The name of each solver in turn, which is selected for the rest of the module."""
    if request.param == "cholmod":
        request.getfixturevalue("cholmod_installation")
    with pytest.MonkeyPatch.context() as monkeypatch:
        monkeypatch.setenv(SOLVER_VARIABLE, request.param)
        yield request.param
