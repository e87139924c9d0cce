"""A calibrator's verdict and metrics, which it pays for only once they are asked for."""

import copy
import pickle

import numpy as np
import pytest
from prometheus_client import CollectorRegistry

from stream_cp import AnomalyCalibrator, IntervalCalibrator, SetCalibrator, export_metrics, verdict

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


def serve(calibrator, errors):
    regions = []
    for error in errors.tolist():
        regions.append(calibrator.predict(10.0))
        calibrator.update(regions[-1], 10.0 + error)
    return [(each.lower, each.upper) for each in regions]


def test_the_verdict_follows_the_labels_and_changes_no_region():
    errors = np.random.default_rng(0).normal(size=3_500)
    watched, plain = (IntervalCalibrator(0.9, adapt="off") for _ in range(2))
    assert verdict(watched) == {"verdict": "unknown", "findings": [], "error_rate_bounds": [0, 1]}
    assert serve(watched, errors[:3_000]) == serve(plain, errors[:3_000])
    low, high = verdict(watched)["error_rate_bounds"]
    assert (verdict(watched)["verdict"], low < 0.1 < high) == ("holds", True)
    serve(watched, 3 * errors[3_000:])
    assert verdict(watched)["verdict"] == "broken"


def test_a_set_calibrator_exports_its_counts_and_its_verdict():
    calibrator, registry = SetCalibrator(0.9), CollectorRegistry()
    export_metrics(calibrator, registry=registry)
    rng = np.random.default_rng(0)
    for chance in rng.beta(0.3, 0.3, 2_000).tolist():
        region = calibrator.predict({"cat": chance, "dog": 1 - chance})
        calibrator.update(region, "cat" if rng.random() < chance else "dog")
    assert registry.get_sample_value("stream_cp_pool_size", {"model": "default"}) == 2_000
    assert registry.get_sample_value("stream_cp_verdict", {"model": "default", "grade": "holds"}) == 1


def test_regions_that_never_get_their_label_are_found():
    verdict(calibrator := IntervalCalibrator(0.9))
    for error in np.random.default_rng(0).normal(size=3_000).tolist():
        region = calibrator.predict(0.0)
        if abs(error) < 1:
            calibrator.update(region, error)
    assert "unlabelled" in [each["code"] for each in verdict(calibrator)["findings"]]


def test_a_pickle_has_the_pools_and_starts_its_verdict_anew():
    errors = np.random.default_rng(0).normal(size=2_000)
    verdict(calibrator := IntervalCalibrator(0.9))
    serve(calibrator, errors)
    loaded = pickle.loads(pickle.dumps(calibrator))
    assert verdict(loaded)["verdict"] == "unknown"
    assert serve(loaded, errors[:50]) == serve(calibrator, errors[:50])


def test_other_objects_are_refused_by_name():
    with pytest.raises(TypeError, match="expected a SetCalibrator, an IntervalCalibrator"):
        verdict(AnomalyCalibrator())


def test_a_shallow_copy_keeps_its_own_classes():
    verdict(calibrator := SetCalibrator(0.9, classes=["a", "b"]))
    copy.copy(calibrator).classes = ["a", "b", "z"]
    assert set(calibrator.predict({"a": 0.6, "b": 0.4}).labels) == {"a", "b"}
