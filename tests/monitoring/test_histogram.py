import random

from prometheus_client import CollectorRegistry, Histogram

from stream_cp.monitoring.histogram import BulkHistogram


def test_a_bulk_histogram_shows_what_single_observations_would():
    rng, buckets = random.Random(0), [0, 0.5, 1, 3, 1e6]
    ours, theirs = (
        BulkHistogram("size", "Sizes.", buckets),
        Histogram("size", "Sizes.", buckets=buckets, registry=CollectorRegistry()),
    )
    for count in (0, 1, 50, 0, 200):
        values = [rng.choice([*buckets, 0.25, 2, 2e6]) for _ in range(count)]
        ours.observe(values)
        for value in values:
            theirs.observe(value)
        (shown,), (expected,) = ours.collect(), theirs.collect()
        assert (shown.name, shown.type) == (expected.name, expected.type)
        assert sorted(shown.samples, key=series) == sorted(
            (s for s in expected.samples if s.name != "size_created"), key=series
        )


def series(sample):
    return sample.name, sample.labels.get("le")
