import runpy

from tests.pages import ROOT


def test_it_goes_from_a_model_to_a_config_and_a_picture(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MPLBACKEND", "agg")
    names = runpy.run_path(str(ROOT / "examples" / "backtest.py"))
    summary = names["result"].summary
    assert (names["config"]["events.group"], summary["findings"]) == ("city", [])
    assert summary["error_rate_bounds"][1] < 0.2
    assert (tmp_path / "plots" / "backtest.png").read_bytes().startswith(b"\x89PNG")
