"""Downloading and caching the Census Bureau's files."""

import shutil
import threading
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler
from pathlib import Path
from types import SimpleNamespace

import pandas as pd
import pytest

import cenpois_spatial as cp
from tests.support.assertions import raises_code
from tests.support.simulated_census import TOTALS_PATH_2020S, compute_total_population


@pytest.fixture
def server(census_directory, tmp_path, monkeypatch):
    """An HTTP server on loopback: the `directory` that it serves, and the paths of its `requests`."""
    directory, requests = shutil.copytree(census_directory, tmp_path / "served"), []

    class RecordingHandler(SimpleHTTPRequestHandler):
        def log_request(self, *_):
            requests.append(self.path)

        def log_error(self, *_):
            pass

    with HTTPServer(("127.0.0.1", 0), partial(RecordingHandler, directory=directory)) as http_server:
        threading.Thread(target=http_server.serve_forever, args=[0.01], daemon=True).start()
        monkeypatch.setenv("CENPOIS_CENSUS", f"http://127.0.0.1:{http_server.server_port}")
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.setattr("pooch.os_cache", lambda name: tmp_path / "cache")
        yield SimpleNamespace(directory=directory, requests=requests)
        http_server.shutdown()


def test_file_is_downloaded_once_with_a_message_on_stderr(server, capsys):
    table = cp.us_population([2019, 2022], states="DE")
    assert "Fetching" in capsys.readouterr().err
    pd.testing.assert_frame_equal(cp.us_population([2019, 2022], states="DE"), table)
    assert server.requests == [f"/{TOTALS_PATH_2020S}"] and not capsys.readouterr().err
    assert table["population"][1] == compute_total_population("10001", 2022)


def test_failed_download_is_not_cached_and_error_names_the_cache_directory(server):
    file = server.directory / TOTALS_PATH_2020S
    content = file.read_bytes()
    file.write_text("<html>Request rejected</html>")
    with raises_code("census_files_missing", TOTALS_PATH_2020S):
        cp.us_population(2022, states="DE")
    file.unlink()
    with raises_code("census_files_missing", 404, TOTALS_PATH_2020S) as caught:
        cp.us_population(2022, states="DE")
    cache_directory = Path(str(caught.value).rpartition("under ")[2].removesuffix("."))
    (cache_directory / TOTALS_PATH_2020S).write_bytes(content)
    assert len(cp.us_population(2022, states="DE")) == 3 and len(server.requests) == 2
