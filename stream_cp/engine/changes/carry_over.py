"""Updates predictions that wait for a label or a correction, after a reset or a move of partitions.

Such a prediction is still judged by the region that it was given. That outcome says nothing of the new pool's
threshold, so adaptation and the error monitor leave it out. Its score joins the new pool where that is valid.
"""

from collections.abc import Callable, Collection, Sequence
from typing import Any

from msgspec.structs import replace

from stream_cp.conformal.machines.base import joins_pool
from stream_cp.conformal.machines.corrections import Place
from stream_cp.conformal.machines.resets import Named
from stream_cp.conformal.storage import Key
from stream_cp.counting.batches import ABSENT
from stream_cp.counting.recorder import Recorder
from stream_cp.counting.tables import Prediction
from stream_cp.engine import entries
from stream_cp.engine.changes import compatibility
from stream_cp.engine.entries import NOT_RECORDED, Applied
from stream_cp.engine.hosting.learner import Learner
from stream_cp.engine.lane import Lane, Ledger
from stream_cp.engine.steps import Steps, in_batches
from stream_cp.formats.fields import UNREADABLE, joined, parts_of
from stream_cp.formats.records import Slices

# Among an event's slices, this marks one whose score must never join a pool. Any other may after a later
# reset, such as the one that rolls a change back.
_EXCLUDED = "@excluded"

# From a region and its event's slices, to the same after the change.
Rewrite = Callable[[Any, Slices], tuple[Any, Slices]]


def to_new_pools(lane: Lane, changed: Collection[str], old_group_paths: Sequence[str]) -> Steps[None]:
    """Fits the waiting predictions to the new pools, after a reset of every pool.

    `changed` names the settings that changed with it.
    """
    machine, paths = lane.predictor.template, lane.config.events.groups
    # Waiting predictions stay out of the new pools if they are a biased sample, or came from another model.
    excludes = any(name in compatibility.AGAINST_BIAS or name == "model.factory" for name in changed)

    def rewrite(region: Any, slices: Slices) -> tuple[Any, Slices]:
        group, known = region.group, dict(slices or {})
        if "events.group" in changed:
            if old_group_paths and group != ABSENT:
                known |= zip(old_group_paths, parts_of(group, len(old_group_paths)), strict=True)
            values = [known.get(path, ABSENT) for path in paths]
            group = None if not paths else ABSENT if {ABSENT, UNREADABLE} & {*values} else joined(values)
        if excludes:
            known[_EXCLUDED] = "true"
        may_join = group != ABSENT and _EXCLUDED not in known
        return machine.carried_over(region, group, may_join=may_join), known or None

    yield from _rewrite_pending(lane, rewrite)
    yield from _rewrite_revisable(lane, lambda _, applied: _out_of_pools(lane, applied, rewrite))
    if "labels.mature_after" in changed:
        for batch in in_batches(lane.tables.pending.table.entries()):
            lane.tables.immature.table.apply((id, entry[: entries.TIME.size]) for id, entry in batch)
            yield


def to_emptied_pools(lane: Lane, groups: Named, labels: Named, emptied: Collection[Key]) -> Steps[None]:
    """Fits the waiting predictions to the pools in `emptied`, after a reset of only those."""
    machine = lane.predictor.template

    def rewrite(region: Any, slices: Slices) -> tuple[Any, Slices]:
        if groups is None or region.group in groups or region.status != "calibrated":
            region = machine.carried_over(region, region.group, may_join=joins_pool(region))
        return region, slices

    def without_emptied(_: str, applied: Applied[Any]) -> Applied[Any]:
        label = applied.label if machine.by_label else None
        is_named = groups is None or applied.region.group in groups
        if is_named and (labels is None or label in labels or not machine.edits_scores):
            return _out_of_pools(lane, applied, rewrite)
        places: list[Place] = [place for place in applied.places if (place[0], label) not in emptied]
        since = (*applied.reset_classes, *(labels or ())) if is_named else applied.reset_classes
        return replace(applied, places=places, reset_classes=since)

    yield from _rewrite_pending(lane, rewrite)
    yield from _rewrite_revisable(lane, without_emptied)


def to_another_operator(lane: Lane, ids: Callable[[str], bool]) -> Steps[None]:
    """Fits the waiting predictions of these ids to another partition's pools, before they move there.

    A model that learns is not the same one there.
    """
    machine, learns = lane.predictor.template, isinstance(lane.predictor, Learner)

    def rewrite(region: Any, slices: Slices) -> tuple[Any, Slices]:
        region = machine.carried_over(region, region.group, may_join=joins_pool(region) and not learns)
        return region, {**(slices or {}), _EXCLUDED: "true"} if learns else slices

    yield from _rewrite_pending(lane, rewrite, ids)
    yield from _rewrite_revisable(
        lane, lambda id, each: _out_of_pools(lane, each, rewrite) if ids(id) else each
    )


def to_new_statistics(lane: Ledger) -> Steps[None]:
    """Restarts the statistics behind the findings. Corrections of earlier labels will not change them."""
    if isinstance(lane, Lane):
        lane.recorder = Recorder()
    lane.resets = [replace(reset, events=0) for reset in lane.resets]
    yield from _rewrite_revisable(lane, lambda _, applied: replace(applied, events_before=NOT_RECORDED))


def _rewrite_pending(
    lane: Lane, rewrite: Rewrite, ids: Callable[[str], bool] = lambda _: True
) -> Steps[None]:
    def changed(id: str, prediction: Prediction) -> Prediction:
        if not ids(id):
            return prediction
        region, slices = rewrite(prediction.region, prediction.slices)
        return replace(
            prediction, pending=lane.predictor.with_region(prediction.pending, region), slices=slices
        )

    yield from entries.rewrite(lane.tables.pending.table, lane.tables.pending.layout, changed)


def _rewrite_revisable(lane: Ledger, rewrite: Callable[[str, Applied[Any]], Applied[Any]]) -> Steps[None]:
    queue = lane.tables.revisable
    yield from entries.rewrite(
        queue.table, queue.layout, lambda id, each: replace(each, applied=rewrite(id, each.applied))
    )


def _out_of_pools(lane: Lane, applied: Applied[Any], rewrite: Rewrite) -> Applied[Any]:
    """Marks a label whose score has left the pools. A correction of it then gives only a new outcome."""
    region, slices = rewrite(applied.region, applied.slices)
    region = lane.predictor.template.carried_over(region, region.group, may_join=False)
    return replace(applied, region=region, slices=slices, places=[])
