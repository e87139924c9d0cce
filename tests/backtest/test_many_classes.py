"""A model's likeliest few classes, among very many."""

import gzip
import json
import pickle
import re
from base64 import b64decode
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from stream_cp import compare, replay
from stream_cp.engine import persistence
from tests.engine.driver import Driver

SAMPLE = Path(__file__).parents[1] / "files" / "stored" / "format-4-known-classes.json.gz"
CLASSES, ROWS = 300, 6_000
CONFIG = {"task": "classification", "calibration.adapt": "off"}


def likeliest(count, renormalised=False):
    """From a calibrated model whose top five hold the label about nine times in ten."""
    rng = np.random.default_rng(0)
    labels = rng.integers(CLASSES, size=ROWS)
    odds = np.exp(3.6 * (rng.normal(size=(ROWS, CLASSES)) + 3.6 * np.eye(CLASSES)[labels]))
    top = np.argsort(-odds)[:, :count]
    kept = np.take_along_axis(odds, top, 1)
    kept /= (kept if renormalised else odds).sum(1, keepdims=True)
    maps = [
        dict(zip(map(str, names), shares, strict=True))
        for names, shares in zip(top.tolist(), kept.tolist(), strict=True)
    ]
    return pd.DataFrame({"prediction": maps, "label": labels.astype(str)})


@pytest.mark.filterwarnings("error::UserWarning")
@pytest.mark.parametrize("renormalised", [False, True])
def test_a_set_of_any_class_counts_them_and_the_level_within_reach_is_named(renormalised):
    frame = likeliest(5, renormalised)
    result = replay(frame, CONFIG | {"calibration.confidence_level": 0.95})
    warm = result.regions.query("status == 'calibrated'")
    seen = (~frame["label"].duplicated()).cumsum().shift(fill_value=0)[warm.index]
    expected = warm["set"].map(len).where(~warm["includes_unknown"], seen)
    assert warm["size"].tolist() == expected.tolist()
    assert result.summary["mean_size"] == pytest.approx(expected.mean())
    assert result.summary["unlisted_sets"] == warm["includes_unknown"].sum() > ROWS / 2
    assert re.search(r"Any class .* \d+\.\d%", repr(result))
    (finding,) = result.summary["findings"]
    assert (result.summary["verdict"], finding["code"]) == ("doubtful", "uninformative")
    (reach,) = re.findall(r"within reach is about (0\.\d+)", finding["message"])
    assert float(reach) > np.mean([*map(dict.__contains__, frame["prediction"], frame["label"])]) - 0.04
    assert (
        replay(frame, CONFIG | {"calibration.confidence_level": float(reach)}).summary["verdict"] == "holds"
    )


def test_compare_prefers_the_sets_that_are_truly_smaller():
    frame = likeliest(5).rename(columns={"prediction": "five"}).assign(fifty=likeliest(50)["prediction"])
    table = compare(
        frame, CONFIG | {"calibration.confidence_level": 0.95}, {"events.prediction": ["five", "fifty"]}
    )
    assert table["best"].tolist() == [False, True]
    assert table["mean_size"][0] > CLASSES / 2 > 5 * table["mean_size"][1]


def test_variants_are_compared_by_those_sizes():
    few, many = likeliest(5), likeliest(50)
    frame = (
        pd.concat([few.assign(model="few"), many.assign(model="many")])
        .rename_axis("id")
        .sort_index(kind="stable")
    )
    result = replay(frame, CONFIG | {"events.variant": "model", "calibration.confidence_level": 0.95})
    (pair,) = result.summary["comparisons"]
    assert pair["mean_size"][0] > CLASSES / 2 > 5 * pair["mean_size"][1]
    own = result.regions.query("variant == 'few'")["size"].tolist()
    assert own == replay(few, CONFIG | {"calibration.confidence_level": 0.95}).regions["size"].tolist()


def test_a_prediction_that_lists_every_class_has_none_unlisted():
    driver = Driver("classification")
    for id in range(100):
        driver.event(id, {"a": 1.0, "b": 0.0}, label="ab"[id % 2])
    assert (driver.summary.mean_size, driver.summary.unlisted_sets) == (2, 0)


def test_stored_classes_and_expired_ids_open_and_go_on():
    """The sample has a snapshot after the labels 0 to 29, a delta up to 39, and a wrapper. Never edit it."""
    sample = json.loads(gzip.decompress(SAMPLE.read_bytes()))
    driver = Driver("classification")
    for save in sample["saves"]:
        persistence.Loader(driver.operator).feed(b64decode(save))
    before = driver.operator.stats().total_size
    assert driver.event("next", {"0": 0.5}).operator.stats().total_size - before == 40
    model = pickle.loads(b64decode(sample["wrapper"]))
    for id in ("pushed out", "unknown"):
        model.learn_one({"x": 0.0}, 1.0, event_id=id)
    assert (model.predict_one({"x": 0.0}, with_interval=True).pool_size, model.orphaned) == (1, 1)
