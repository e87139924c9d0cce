"""Calibrates a whole batch of intervals, once the order of its events and labels is known.

A score depends only on a prediction and a label, and an interval only on a prediction and a threshold. So
both are computed on arrays, and the one loop adds the scores in order and notes the thresholds. The result is
that of the machine's `predict` and `update`, bit for bit.
"""

from collections.abc import Hashable, Sequence
from itertools import repeat
from typing import Any, NamedTuple

import numpy as np

from stream_cp.conformal.arrays.floats import reach
from stream_cp.conformal.columns import Array, Columns
from stream_cp.conformal.machines.base import ConfidenceMachine, Judgements
from stream_cp.conformal.machines.intervals import IntervalMachine, PredictionInterval


class Order(NamedTuple):
    """The order of a batch's events and labels."""

    # The number of an event, or the inverted bits of the number of a label.
    steps: Array
    # The index of each label's region. The events' own are first, and then those from before the batch.
    regions: Array


def takes_plans(machine: ConfidenceMachine[Any]) -> bool:
    """Whether its region is just the labels within a threshold of the prediction, with nothing to refuse."""
    if not isinstance(machine, IntervalMachine):
        return False
    options = machine.options
    is_shaped = options.clip or options.integer or options.never_empty or options.smoothed or options.sharpen
    return options.score == "absolute" and options.side == "both" and not is_shaped


def follow(
    machine: ConfidenceMachine[Any],
    order: Order,
    centres: Array,
    groups: Sequence[Hashable],
    labels: Array,
    earlier: Columns[PredictionInterval],
) -> tuple[Columns[Any], Columns[Any], Judgements]:
    """The events' regions, the labels' regions, and how those fared."""
    strata, events, waited = machine._strata, len(centres), earlier.objects
    score_array = np.abs(labels - np.append(centres, earlier["prediction"])[order.regions])
    scores, rows, cached, add = score_array.tolist(), order.regions.tolist(), strata.cached, strata.add
    bounds, sizes, statuses = [0.0] * events, [0] * events, np.full(events, None)
    statuses.fill("calibrated")
    marks: list[tuple[int, ...]] = [()] * events
    offers: list[tuple[Any, ...]] = [()] * events
    keys = []
    for step in order.steps.tolist():
        if step >= 0:
            own = cached.get(groups[step])
            if own is not None and (own.pool.size < own.stands_until or own.renew_threshold()):
                bounds[step], sizes[step] = own.bound, own.pool.size
                continue
            bounds[step], _, statuses[step], sizes[step], mark, offered = strata.threshold(
                groups[step], None, None, 1.0
            )
            if offered or machine._adapts:
                marks[step], offers[step] = (mark,), (offered,) if offered else ()
        elif (row := rows[~step]) >= events:
            region = waited[row - events]
            is_plain = region._pooled and not (region._marks or strata.adapting)
            keys.append(
                add(region.group, None, scores[~step])
                if is_plain
                else machine.update(region, labels.item(~step))[3]
            )
        else:
            group, score = groups[row], scores[~step]
            if strata.adapting:
                since = marks[row][0] if marks[row] else strata.mark_of_plain(group, None, statuses[row])
                if since is not None:
                    strata.feed_back(group, None, since, offers[row], score, (score > bounds[row],), 1)
            keys.append(add(group, None, score))
    radii = np.array(bounds)
    columns = {
        "lower": -reach(-centres, radii) + 0.0,  # adding zero turns -0.0 into 0.0
        "upper": reach(centres, radii),
        "confidence_level": np.full(events, machine.level.value),
        "pool_size": np.array(sizes, int),
        "status": statuses,
        "prediction": centres,
        "group": np.fromiter(groups, object, events),
        "adjusted": np.full(events, None),
        "_one_off": np.zeros(events, bool),
    }

    def regions(indices: Array) -> list[PredictionInterval]:
        *first, group = (columns[name][indices].tolist() for name in [*columns][:7])
        own_marks, own_offers = ([each[index] for index in indices.tolist()] for each in (marks, offers))
        unused = map(repeat, (None, False, True, None, None, None, None))
        return [*map(PredictionInterval, *first, repeat(1.0), group, own_marks, *unused, own_offers)]

    served = Columns(events, columns.__getitem__, regions)
    judged = served.followed_by(earlier).take(order.regions)
    covered = (judged["lower"] <= labels) & (labels <= judged["upper"])
    return (
        served,
        judged,
        Judgements(covered, judged["status"], score_array, np.fromiter(keys, object, len(keys))),
    )
