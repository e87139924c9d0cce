import json
import random
import re

import numpy as np
import pytest

from stream_cp.monitoring.verdict import verdict
from stream_cp.report.page import page
from tests.browser import screenshot
from tests.command import stream_cp, write_json_lines
from tests.kafka.conftest import need
from tests.monitoring.streams import with_timeline
from tests.report.streams import html_of, labelled, replayed, text_of

ODD = ['<img src="cat.png">', r"$\frac{$ ${title}", "[red]猫\x1b[2J"]


@pytest.fixture(scope="module")
def drifting(tmp_path_factory):
    """The summary, the page and the terminal's view of a stream with odd names, and a drift halfway."""
    folder, rng, records = tmp_path_factory.mktemp("report"), random.Random(0), []
    for row in range(3_000):
        label, sure = rng.choice(ODD), rng.uniform(0.5, 1) if row < 1_500 else rng.uniform(0, 0.5)
        prediction = {name: sure if name == label else (1 - sure) / 2 for name in ODD}
        records.append({"prediction": prediction, "label": label, "shop": rng.choice(ODD)})
    source, report = write_json_lines(folder / "<b>.jsonl", [*records, {}]), folder / "report.html"
    command = ["replay", source, "--task", "classification", "--set", "events.group=shop"]
    command += ["--set", "calibration.adapt=off"]
    summary = json.loads(stream_cp(*command, "--report", report, "--json").stdout)
    return summary, report, stream_cp(*command).stdout


def test_the_page_gives_the_figures_and_names_the_setting_to_try(drifting):
    summary, report, _ = drifting
    text = text_of(report.read_text())
    assert f"Error rate {summary['error_rate']:.2%}" in text
    assert 'Try calibration.adapt = "auto"' in text
    assert f"Events 3,000 covered {summary['covered']:,} missed {summary['missed']:,}" in text
    assert "Set aside 1 rejected: missing_field 1" in text


def test_names_stay_text(drifting):
    _, report, terminal = drifting
    html = report.read_text()
    for name in ODD:
        assert f" {name.replace(chr(27), '')}".replace("[2J", r"\x1b[2J") in text_of(html)
    assert "<b>.jsonl" in text_of(html)
    assert "\x1b" not in html + terminal
    assert [source[:5] for source in re.findall(r'(?:src|href)="([^"]*)', html)] == ["data:"] * 5


def test_chromium_finds_no_error_and_no_request(drifting, tmp_path):
    need("chromium")
    _, report, _ = drifting
    assert screenshot(report, tmp_path / "page.png") == []
    (spoilt := tmp_path / "spoilt.html").write_text(report.read_text() + ODD[0])
    assert "cat.png" in screenshot(spoilt, tmp_path / "spoilt.png")[0]  # so a request would have shown


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize(("labels", "plots"), [([], 0), ([1, None], 2), ([1, 2], 5), ([0] * 9, 5)])
def test_a_short_stream_gets_the_plots_that_it_has_data_for(labels, plots):
    driver, timeline = with_timeline(labels)
    assert page(driver.operator.stats(), timeline, "short").count("<img") == plots


def noise(count, scale=1):
    return np.random.default_rng(0).normal(size=count) * scale


@pytest.mark.parametrize(
    ("grade", "records"),
    [
        ("unknown", []),
        ("holds", labelled(noise(1_000))),
        ("doubtful", labelled(noise(1_000)) + [{}] * 500),
        ("broken", labelled(noise(2_000, np.repeat([1, 5], 1_000))) + [{}] * 500),
    ],
)
def test_the_page_leads_with_the_verdict_in_the_colour_of_its_grade(grade, records):
    stats, timeline = replayed(records, "calibration.adapt=off")
    html, judged = page(stats, timeline, "title"), verdict(stats)
    box = re.search(r'</h1>\s*<div class="verdict (\w+)">(.*?)</div>', html, re.DOTALL)
    findings = [f"{finding.code} {finding.message}" for finding in judged.findings]
    assert box[1] == grade
    assert text_of(box[2]) == " ".join([grade, judged.headline, *findings, *judged.notes])


def test_a_finding_that_breaks_no_promise_leaves_the_colour_alone():
    shops = ["a"] * 19 + ["b"]
    html = html_of(labelled(noise(4_000, [*[1] * 19, 6] * 200), shop=shops * 200), "monitor.slices=shop")
    assert '<div class="verdict holds">' in html
    assert "uneven For shop 'b'" in text_of(html)
    assert re.search(r"By shop None is promised the level.* b 200 100% [\d.]+ low: ", text_of(html))


def test_the_dates_are_those_of_the_earliest_and_the_latest_event():
    times = ["2024-03-01T12:00:00+02:00", "2024-02-29T23:59:58Z", "2024-03-01T09:00:00Z"]
    records = [*labelled([1, 2, 3], t=times), {"id": "x", "label": 1, "t": "2024-03-02T00:00:00Z"}]
    assert "events: 2024-02-29 23:59:58 to 2024-03-01 10:00:00 UTC" in html_of(records, "events.time=t")
    assert "events: rows 1 to 3<" in html_of(records)


def test_no_secret_reaches_the_page():
    keys = ["model.secret", "kafka.username", "kafka.password", "kafka.key_password", "kafka.cert_file"]
    settings = [f"{key}=hush" for key in keys] + ["kafka.options.token=hush", "calibration.seed=7"]
    html = html_of([], "kafka.security_protocol=SASL_SSL", *settings)
    assert "calibration.seed = 7" in html
    assert "hush" not in html
    assert "kafka" not in html


def test_all_but_the_ten_worst_of_many_groups_are_folded_away():
    shops = [f"shop{row % 200}" for row in range(4_000)]
    html = html_of(labelled(noise(4_000), shop=shops), "events.group=shop")
    assert html.count("<td>shop") == 200
    assert re.sub(r"<details>.*?</details>", "", html, flags=re.DOTALL).count("<td>shop") == 10


def test_a_resumed_run_says_which_parts_show_only_itself(tmp_path):
    source, report = write_json_lines(tmp_path / "in.jsonl", labelled(noise(100))), tmp_path / "report.html"
    command = ["replay", source, "--task", "regression", "--state", tmp_path / "state", "--delay", "3"]
    stream_cp(*command)
    stream_cp(*command, "--report", report)
    text = text_of(report.read_text())
    assert "this run's events: rows 101 to 200" in text
    assert "include 100 events of earlier runs" in text
    assert "--delay 3" in text


def test_a_path_that_cannot_be_written_fails_before_any_output_is_emptied(tmp_path):
    source = write_json_lines(tmp_path / "in.jsonl", [{"prediction": 1, "label": 1}])
    (out := tmp_path / "out.jsonl").write_text("kept")
    command = ["replay", source, "--task", "regression", "--out", out, "--report"]
    assert "cannot write" in stream_cp(*command, tmp_path / "no" / "report.html", status=1).stderr
    assert "named twice" in stream_cp(*command, source, status=2).stderr
    assert out.read_text() == "kept"
