"""A worker gives the regions of a bare calibrator for every kind of answer, also across a kill."""

import random

import pytest

from stream_cp import AnomalyCalibrator, IntervalCalibrator, MultiLabelCalibrator

EVENTS = 240


@pytest.fixture(params=[False, True], ids=["memory", "disk"])
def on_disk(request):
    return request.param


def regions_of(job, examples, *settings):
    """Each label follows its event. The first worker is killed in a commit, in the second half."""
    records = []
    for id, (prediction, label) in enumerate(examples):
        records.append([("events", {"id": id, "prediction": prediction})])
        if label is not None:
            records[-1].append(("labels", {"id": id, "label": label}))
    victim = job.start(*settings)
    job.send(record for each in records[: EVENTS // 2] for record in each)
    job.settle()
    job.send(record for each in records[EVENTS // 2 :] for record in each)
    victim.run_to("offsets sent")
    victim.kill()
    job.time_out(victim)
    job.settle(job.start(*settings))
    return job.read("regions")


def expected_of(calibrator, examples, predict="predict"):
    regions = []
    for prediction, label in examples:
        regions.append(getattr(calibrator, predict)(prediction))
        calibrator.update(regions[-1], *[label] * (label is not None))
    return regions


def numbers():
    rng = random.Random(0)
    return [(value := rng.uniform(1, 9), value + rng.gauss(1, value)) for _ in range(EVENTS)]


def test_anomalies(job):
    examples = [(score, None) for _, score in numbers()]
    regions = regions_of(job, examples, "task=anomaly")
    expected = [(each.p_value, each.anomalous) for each in expected_of(AnomalyCalibrator(0.9), examples)]
    assert [(each["p_value"], each["anomalous"]) for each in regions] == expected
    assert any(flag for _, flag in expected)


def test_several_labels(job):
    rng = random.Random(0)
    predictions = [{tag: rng.random() for tag in "abc"} for _ in range(EVENTS)]
    examples = [(each, [tag for tag, p in each.items() if rng.random() < p]) for each in predictions]
    regions = regions_of(job, examples, "task=multilabel")
    expected = [[*each.labels] for each in expected_of(MultiLabelCalibrator(0.9), examples)]
    assert [each["set"] for each in regions] == expected
    assert len({*map(len, expected)}) > 1


def test_quantiles(job):
    regions = regions_of(job, numbers(), "calibration.score=signed", "output.quantiles=[0.75]")
    expected = expected_of(IntervalCalibrator(0.9, score="signed"), numbers(), "predict_distribution")
    assert [each["quantiles"]["0.75"] for each in regions[20:]] == [
        each.quantile(0.75) for each in expected[20:]
    ]


def test_sharpened_intervals(job):
    regions = regions_of(job, numbers(), "calibration.adapt=auto", "calibration.sharpen=true")
    expected = expected_of(IntervalCalibrator(0.9, adapt="auto", sharpen=True), numbers())
    assert [(each["lower"], each["upper"]) for each in regions[20:]] == [
        (each.lower, each.upper) for each in expected[20:]
    ]
