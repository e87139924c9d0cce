"""`Backtest.plot` draws what the table of regions holds."""

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure

import stream_cp

CONFIG = {"task": "regression", "calibration.confidence_level": 0.8}


def trips(events=200):
    rng = np.random.default_rng(0)
    times = pd.date_range("2026-01-01", periods=events, freq="h")
    labels = np.where(np.arange(events) % 10, rng.normal(30, 3, events), np.nan)
    return pd.DataFrame({"at": times, "city": [1, 2] * (events // 2), "prediction": 30.0, "label": labels})


def drawn(result, **given):
    axes = result.plot(ax=Figure().add_subplot(), **given)
    axes.figure.draw_without_rendering()
    return axes, {line.get_label(): line.get_data() for line in axes.lines}


def test_one_groups_intervals_and_labels_are_drawn_at_their_dates():
    result = stream_cp.replay(trips(), CONFIG | {"events.time": "at", "events.group": "city"})
    (axes, lines), own = drawn(result, group=2), result.regions.query("group == '2'")
    missed = own[~own["covered"]]
    assert [*lines["label, missed"][0]] == [*missed["time"].dt.tz_localize(None)] != []
    assert [*lines["label, missed"][1]] == [*missed["label"]]
    assert len(lines["label, covered"][0]) == own["covered"].sum()
    heights = {*axes.collections[0].get_paths()[0].vertices[:, 1]}
    assert heights == {*own["lower"], *own["upper"], *axes.get_ylim()} - {np.inf, -np.inf}
    assert "Jan" in " ".join(each.get_text() for each in axes.get_xticklabels())


def test_an_event_with_no_label_has_no_dot():
    _, lines = drawn(stream_cp.replay(trips(), CONFIG))
    assert {*lines["label, covered"][0], *lines["label, missed"][0]} == {n for n in range(200) if n % 10}


@pytest.mark.parametrize("task", ["classification", "multilabel"])
def test_sets_have_a_line_for_each_class_whose_name_stays_text(task):
    names, rng = ["$\\nothing$", "b"], np.random.default_rng(0)
    chances, labels = rng.random(100), rng.choice(names, 100).tolist()
    data = pd.DataFrame(
        {
            "prediction": [dict(zip(names, (each, 1 - each), strict=True)) for each in chances],
            "label": labels if task == "classification" else [[each] for each in labels],
        }
    )
    result = stream_cp.replay(data, CONFIG | {"task": task})
    axes, lines = drawn(result)
    assert [each.get_text() for each in axes.get_yticklabels()] == names
    assert len(axes.collections[0].get_segments()) == result.regions["set"].map(len).sum()
    assert [*lines["label, missed"][0]] == [*np.flatnonzero(~result.regions["covered"])] != []


def test_what_cannot_be_drawn_is_refused_with_the_remedy():
    grouped = stream_cp.replay(trips(), CONFIG | {"events.group": "city"})
    for given in ({}, {"group": 3}):
        with pytest.raises(ValueError, match=r"set group to one of \['1', '2'\]"):
            grouped.plot(**given)
    with pytest.raises(ValueError, match=r"events\.variant is not set"):
        grouped.plot(group=1, variant="a")
    with pytest.raises(ValueError, match="no intervals or sets"):
        stream_cp.replay(trips()[["prediction"]], {"task": "anomaly"}).plot()
