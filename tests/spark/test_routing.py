"""What a router remembers from one micro-batch to the next."""

import pytest
from msgspec import msgpack

from stream_cp.config.loading import from_settings
from stream_cp.formats.records import Message, Record
from stream_cp.spark.routing import Router
from stream_cp.spark.rows import Row
from stream_cp.state.frames import StateError
from tests.spark.traffic import config_for


def event(id, time, group="Oslo"):
    return Row.of(Record(id, time, Message(None), None, is_event=True), 0, 0, group)


def label(id, time):
    return Row.of(Record(id, time, Message(None), 1.0), 0, 0, "")


def events_at(time):
    return [event(f"{time}-{number}", time) for number in range(5)]


def labels_routed(*batches, **options):
    """The id and the task of each label that comes out, or the reason for its error."""
    config, saved, found = from_settings(config_for("regression", labels__wait=100, **options)), None, []
    for rows in batches:
        (router := Router(config)).load(saved)
        found += router.take(rows).to_pylist() + router.end(final=False).to_pylist()
        saved = router.save()
    return [
        (r["id"], r["task"] or r["error"].partition(":")[0]) for r in found if r["is_label"] or r["error"]
    ]


def test_a_label_waits_for_its_event():
    assert labels_routed([label("a", 0)], events_at(1), [event("a", 2, "Lima")]) == [("a", "Lima")]


@pytest.mark.parametrize(("now", "task"), [(200, "Oslo"), (201, "no_event")])
def test_an_id_is_remembered_for_two_waits(now, task):
    assert labels_routed([event("a", 0)], events_at(now), [label("a", 0)]) == [("a", task)]


def test_one_stray_time_forgets_nothing():
    assert labels_routed(events_at(0), [event("stray", 1e9)], [label("0-1", 5)]) == [("0-1", "Oslo")]


def test_max_pending_bounds_the_ids_and_the_early_labels():
    labels = [label(id, 1) for id in ("0-0", "0-1", "0-2", "0-3")]
    assert labels_routed(events_at(0), labels, labels__max_pending=2) == [
        ("0-3", "Oslo"),
        ("0-0", "no_event"),
    ]


def test_after_the_wait_an_id_may_come_again_in_another_group():
    assert labels_routed([event("a", 0), event("a", 101, "Lima"), label("a", 102)]) == [("a", "Lima")]


def test_the_state_of_a_later_release_is_refused():
    router = Router(from_settings(config_for("regression")))
    with pytest.raises(StateError, match="upgrade"):
        router.load(msgpack.encode(msgpack.decode(router.save()) | {"version": 2}))
