"""The plots along a stream have dates where its times advance."""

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
    assert dated_plots(START + seconds * np.arange(len(ERRORS)), "events.time=at") == 3


def test_other_streams_count_their_events():
    assert dated_plots(HOURS) == 0
    for times in (HOURS[::-1], 0 * HOURS + START, np.where(HOURS[700] == HOURS, 4e9, HOURS)):
        assert dated_plots(times, "events.time=at") == 0
