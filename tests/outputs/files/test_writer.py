"""The writer of a fit's result files."""

from unittest.mock import Mock

from cenpois_spatial.outputs.adjustment import resolve_age_adjustment


def test_tables_and_report_share_one_age_adjustment(stratified_fit, tmp_path, monkeypatch):
    spy = Mock(wraps=resolve_age_adjustment)
    for package in ("files", "report"):
        monkeypatch.setattr(f"cenpois_spatial.outputs.{package}.writer.resolve_age_adjustment", spy)
    stratified_fit.write(tmp_path, standard="who")
    assert spy.call_count == 1
    assert (tmp_path / "rates.csv").is_file()
    assert "age-adjusted to the WHO" in (tmp_path / "report.html").read_text("utf-8")
