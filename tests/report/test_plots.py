"""The plots along a stream have dates where its times advance, and one shows the latest intervals."""

import re
import warnings
from base64 import b64decode

import numpy as np
import pytest

from tests.report.streams import html_of, labelled, replayed

START, ERRORS = 1.7e9, np.random.default_rng(0).normal(size=1_500)
HOURS = START + 3_600.0 * np.arange(len(ERRORS))


def dated_plots(times, *settings):
    with warnings.catch_warnings(action="error"):
        html = html_of(labelled(ERRORS, at=times.tolist()), *settings)
    return sum(b"time (UTC)" in b64decode(each) for each in re.findall(r"svg\+xml;base64,([^\"]*)", html))


@pytest.mark.parametrize("batch", [1, 7, 2_000])
def test_each_point_has_the_time_of_its_last_event(batch):
    stats, timeline = replayed(labelled(ERRORS, at=HOURS.tolist()), "events.time=at", batch=batch)
    assert [*timeline.times()] == [*HOURS[np.maximum(timeline.totals(stats).events.astype(int) - 1, 0)]]


@pytest.mark.parametrize("seconds", [0.01, 1, 3_600, 86_400])
def test_times_that_advance_are_shown(seconds):
    assert dated_plots(START + seconds * np.arange(len(ERRORS)), "events.time=at") == 4


def test_other_streams_count_their_events():
    assert dated_plots(HOURS) == 0
    assert dated_plots(0 * HOURS + START, "events.time=at") == 0
    for times in (HOURS[::-1], np.where(HOURS[700] == HOURS, 4e9, HOURS)):
        assert dated_plots(times, "events.time=at") == 1  # the intervals, which are sorted


@pytest.mark.parametrize("batch", [7, 2_000])
def test_the_latest_intervals_are_those_of_one_group_and_one_variant(batch):
    shops, models = ["<a>", "b", "b"] * 500, ["x"] * 1_200 + ["y"] * 300
    records = labelled(ERRORS, shop=shops, model=models, id=range(1_500))
    settings = "events.group=shop", "events.variant=model"
    _, timeline = replayed(records, *settings, batch=batch)
    table = timeline.variants["x"].intervals.table()
    assert [*table["label"]] == [*ERRORS[600:1_200:3]]
    assert [*table["covered"]] == [*((table["lower"] <= table["label"]) & (table["label"] <= table["upper"]))]
    assert "The latest 100 that have a label, of the group &lt;a&gt;." in html_of(records, *settings)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("labels", [[1e300, -1e300] * 20, [1e300] * 40, [5e-324] * 40])
def test_the_most_extreme_labels_are_drawn(labels):
    assert 'alt="Intervals and their labels"' in html_of(labelled(labels))
