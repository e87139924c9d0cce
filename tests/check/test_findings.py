import json
import re

import pytest

from stream_cp.check.findings import findings
from stream_cp.check.sample import Sample
from stream_cp.config.loading import load
from stream_cp.formats.records import Message


def topic(name, records, late=0, partitions=1, whole=True):
    """Record n has the time n / 10, so ten come each second."""
    messages = [
        (0, Message(json.dumps(record).encode(), None, n / 10 + late, name == "labels", f"offset {n}"))
        for n, record in records
    ]
    return Sample(name, partitions, whole, messages)


def events(numbers=range(1_000), **options):
    return topic("events", [(n, {"id": n, "prediction": 0}) for n in numbers], **options)


def labels(numbers=range(1_000), id=lambda n: n, **options):
    return topic("labels", [(n, {"id": id(n), "label": 0}) for n in numbers], **options)


def found(samples, *settings):
    every = findings(load(None, ["task=regression", *settings]), samples)
    return "\n".join(" ".join(filter(None, finding)) for finding in every)


def test_topics_that_fit_get_no_warning_and_a_state_of_rate_times_delay():
    said = found([events(), labels(late=20)])
    assert {line.split()[0] for line in said.splitlines()} == {"ok"}
    assert "1,000 of 1,000 labels have their event in time; the median delay is 20.0 seconds" in said
    assert "At 10 events a second, 100% of them labelled, about 200 predictions wait" in said


def test_a_field_of_thresholds_that_no_event_has_gets_a_warning():
    assert "warn Thresholds 0 of 1,000 events have the field 'cut'" in found(
        [events()], "events.threshold=cut"
    )
    assert "ok Thresholds 1,000 of 1,000" in found([events()], "events.threshold=prediction")


def test_events_that_get_no_label_wait_to_the_end_or_fill_the_table():
    samples = [events(), labels(range(0, 1_000, 2))]
    assert "about 18,000 predictions wait" in found(samples, "labels.wait=1h")
    assert "fills labels.max_pending" in found(samples, "labels.max_pending=5000")


def test_a_missing_path_is_named_with_its_place():
    assert "fail 1,000 like this, at offset 0: 'order.id' is missing" in found(
        [events()], "events.id=order.id"
    )


def test_labels_that_cannot_join_are_told_from_those_that_are_late():
    said = found([events(), labels(id=lambda n: f"order-{n}")])
    assert "fail Join 0 of 1,000" in said
    assert "Label 'order-0' has none; an event's id looks like '0'" in said
    assert "1,000 came after labels.wait" in found([events(), labels(late=90)], "labels.wait=1m")


def test_labels_of_events_older_than_the_sample_are_no_fault():
    assert "ok Join" in found([events(range(500, 1_000), whole=False), labels()])
    assert "warn Join 0 of 500" in found(
        [events(range(500, 1_000), whole=False), labels(range(500), late=999)]
    )


def test_repartitioned_records_need_no_equal_partition_counts():
    assert "ok Partitions" in found([events(partitions=2), labels(partitions=3)], "kafka.repartition=true")


def test_labels_may_come_with_their_events():
    both = topic("events", [(n, {"id": n, "prediction": 0, "label": 0}) for n in range(100)])
    assert "ok Join 100 of 100" in found([both])


@pytest.mark.parametrize(
    ("prediction", "text"),
    [(0.7, "1,000 of 1,000 pairs would be rejected"), ({"Fraud": 1}, "Most are of a class")],
)
def test_labels_that_do_not_fit_their_predictions_fail(prediction, text):
    scores = topic("events", [(n, {"id": n, "prediction": prediction}) for n in range(1_000)])
    truths = topic("labels", [(n, {"id": n, "label": "fraud"}) for n in range(1_000)])
    assert f"fail Labels {text}" in found([scores, truths], "task=classification")


def test_the_state_is_not_guessed_from_what_the_samples_leave_out():
    pace = "At 10 events a second, 100% of them labelled"
    assert pace in found([events(), labels(range(500, 1_000), whole=False)])
    assert pace in found([events([-(10**7), *range(1_000)]), labels([-(10**7), *range(1_000)])])
    assert "too brief" in found(
        [events(range(500, 1_000), whole=False), labels(range(500), late=99, whole=False)]
    )


def test_mostly_late_labels_fail():
    assert "fail Join 10 of 1,000" in found(
        [events(), topic("labels", [(n + 900 * (n >= 10), {"id": n, "label": 0}) for n in range(1_000)])],
        "labels.wait=1m",
    )


def payments(*models):
    records = [(n, {"id": n, "prediction": 0.02, "model": model}) for n in range(2_000) for model in models]
    return [
        topic("events", records),
        topic("labels", [(n, {"id": n, "label": 1}) for n in range(0, 2_000, 99)]),
    ]


def test_labels_of_one_class_name_the_default():
    said = found(payments("live"), "task=classification")
    assert "warn Labels 21 of 21 are '1'" in said
    assert "set labels.default" in said
    with_default = ["task=classification", "labels.mature_after=1h", "labels.default=0"]
    said = found(payments("live"), *with_default)
    assert {line.split()[0] for line in said.splitlines()} == {"ok"}
    assert "about 36,000 predictions wait" in said
    assert "fail Default" in found(payments("live"), *with_default, "labels.default=legit")


def test_variants_are_noticed_counted_and_sized():
    assert "set events.variant" in found(payments("live", "shadow"))
    settings = ["events.variant=model", "labels.wait=1h", "labels.revise_within=1d"]
    said = found(payments("live", "shadow"), *settings)
    assert "ok Variants 'live' has 2,000 events, 'shadow' has 2,000 events." in said
    assert "At 20 events a second" in said.replace("20.01", "20")
    assert "For labels.revise_within and events.variant, add " in said
    assert "fail Variants" in found(payments("live", "shadow"), *settings, "events.max_variants=1")


def test_the_disk_is_advised_when_what_waits_would_take_much_memory():
    samples = [events(), labels(range(0, 1_000, 2))]
    assert "Disk" not in found(samples, "labels.wait=1d")
    said = found(samples, "labels.wait=30d")
    assert re.search(
        r"warn Disk The waiting predictions would take \d\.\d GB of memory: set state.directory, with", said
    )
    assert "raise labels.max_pending above 13,000,000" in said


def test_with_a_directory_the_size_is_of_the_disk_and_a_low_limit_is_named():
    samples, settings = [events(), labels(range(0, 1_000, 2))], ["labels.wait=30d", "state.directory=unused"]
    needed = re.search(r"warn Disk .* above 13,000,000. They then need (\S+ GB)", found(samples, *settings))[
        1
    ]
    said = found(samples, *settings, "labels.max_pending=20000000")
    assert f"about 13,000,000 predictions wait. Give state.directory {needed}" in said
    assert "warn" not in said.partition("State")[2]


def test_anomalies_need_no_labels_and_no_join():
    assert found([events()], "task=anomaly") == "ok Records Of all 1,000 in events: 1,000 events, 0 rejected."


def test_slices_by_time_are_accepted():
    assert "fail" not in found([events(), labels()], "monitor.slices=@hour")


def test_one_event_and_its_label_are_counted_in_the_singular():
    said = found([events([0]), labels([0])], "events.variant=prediction", "events.threshold=prediction")
    for phrase in ("the 1 in events: 1 event, 0 labels", "1 of 1 label has its event", "1 of 1 event has"):
        assert phrase in said
    assert not re.search(r"\b1 \w+[^a]s\b", said)


def test_the_warm_up_grows_with_the_partitions_and_the_smaller_groups():
    assert "New pools take about 21.9 seconds, and 19 labels" in found([events(), labels(late=20)])
    shops = topic(
        "events", [(n, {"id": n, "prediction": 0, "shop": n % 50}) for n in range(1_000)], partitions=48
    )
    said = found([shops, labels(late=20, partitions=48)], "events.group=shop", "calibration.fallback=false")
    assert f"and {19 * 48 * 50:,} labels: each needs 19, on 48 partitions" in said
    assert "--warm-start, or use fewer partitions, or set calibration.fallback = true" in said
