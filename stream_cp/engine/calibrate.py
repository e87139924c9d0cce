"""The stage after the join, which makes the tables of a batch from the rows that the join has gathered.

Mostly the join has called the predictor for each record, since a model, a score function or a correction
needs its answer there and then. Where nothing does, it has only planned the batch, and the pools run here.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from stream_cp.conformal.columns import Columns
from stream_cp.conformal.machines import planned
from stream_cp.conformal.machines.base import Judgements
from stream_cp.counting.tables import Judged, Labelled, Prediction, Served, judged_rows, served_rows
from stream_cp.engine.lane import Lane
from stream_cp.engine.results import Log
from stream_cp.kinds.base import Kind

# A plan of fewer records would cost more than it saves.
FEWEST_PLANNED = 100


def as_tables(log: Log, kind: Kind[Any], planned_for: Lane | None) -> tuple[Served, Judged]:
    """The regions that the batch served, and those that it judged."""
    if planned_for is None:
        return Served.of(kind, log.served), Judged.of(kind, log.judged)
    labels, predictions = judged_rows(kind, log.judged)
    earlier = [each.region for each in predictions.rows(np.flatnonzero(predictions["row"] < 0))]
    served, judged = in_order(planned_for, served_rows(log.served), labels, predictions, earlier)
    # Only a prediction that goes on waiting needs its region as an object, to be stored.
    waiting = [each for each in planned_for.tables.pending.values() if each.region is None]
    regions = served.regions.rows(np.array([each.row for each in waiting], int))
    for each, region in zip(waiting, regions, strict=True):
        each.region = each.pending = region
    return served, judged


def in_order(
    lane: Lane,
    events: Columns[Prediction],
    labels: Columns[Labelled],
    predictions: Columns[Prediction],
    earlier: Sequence[Any],
) -> tuple[Served, Judged]:
    """Takes a batch's events and labels through the lane's pools, in the order that the join has set.

    `predictions` are those of the labels. `earlier` has the regions of those from before the batch.
    """
    kind, predictor, indices = lane.kind, lane.predictor, predictions["row"].copy()
    indices[indices < 0] = len(events) + np.arange(len(earlier))
    order = planned.Order(
        np.insert(np.arange(len(events)), labels["position"], ~np.arange(len(labels))), indices
    )
    if predictor.takes_plans:
        centres = np.array([row.event.input[0] for row in events], float)
        groups = [row.event.group for row in events]
        regions, of_labels, judgements = planned.follow(
            predictor.template, order, centres, groups, labels["label"], kind.columns(earlier)
        )
    else:
        made, outcomes, rows = [*[None] * len(events), *earlier], [], indices.tolist()
        for step in order.steps.tolist():
            if step >= 0:
                event = events.objects[step].event
                made[step] = predictor.predict(event.input, event.group, event.time)
            else:
                outcomes.append(predictor.learn(made[rows[~step]], labels.objects[~step].label))
        regions, of_labels = kind.columns(made[: len(events)]), kind.columns([made[row] for row in rows])
        judgements = Judgements.of(outcomes)
    return Served(kind, events, regions), Judged(kind, labels, predictions, of_labels, judgements)
