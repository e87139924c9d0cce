"""The drift monitor and the error monitor, for every pool of one confidence machine.

The drift monitor gives each new score a smoothed p-value among the earlier ones. Exchangeable scores make
those p-values uniform and independent (Vovk, Nouretdinov and Gammerman, Testing Exchangeability On-Line,
2003). The regions' own p-values would not do: a window, a freeze or late labels tie them to each other.
"""

from array import array
from collections import defaultdict
from collections.abc import Hashable, Iterable, Mapping, Sequence
from itertools import pairwise
from typing import Any, Literal, NamedTuple

import numpy as np

from stream_cp.conformal.alarms.evidence import FALSE_ALARM_EVERY, Maximum, MissEvidence, RankEvidence
from stream_cp.conformal.alarms.ranks import MOST_AT_ONCE, Ranks
from stream_cp.conformal.alarms.runs import Example, Runs
from stream_cp.conformal.columns import Array, Columns
from stream_cp.conformal.draws import Draws
from stream_cp.conformal.machines.base import ConfidenceMachine, Judgement, Judgements, Region
from stream_cp.conformal.pools.pool import Scores
from stream_cp.conformal.storage import MONITORED, Key, Saved, described, key_of, name_of, no_scores
from stream_cp.conformal.values import LARGEST

AlarmKind = Literal["drift", "errors"]

# Each monitor's share of the false alarms. Drift gets most, since it can be quick. A tenth is held back:
# late labels, windows and adaptation make misses bunch, which the error monitor's bets do not allow for.
_SHARES: dict[AlarmKind, float] = {"drift": 0.8, "errors": 0.1}

# The scores kept for ranking: in all, and the fewest and the most for one pool.
_BUDGET, _FEWEST, _MOST = 2**20, 256, 8192

# From so many labels of one pool, ranking them together is quicker than one by one.
_FEWEST_FOR_NUMPY = 32

_ADVICE: dict[AlarmKind, str] = {
    "drift": "The scores{where} are no longer exchangeable: the data or the model has changed. If the error "
    "rate has moved too, {remedy}, or retrain and give the new model its own group.",
    "errors": "Regions{where} miss more than the target of {target:.4g}%. Drift can cause that: {remedy}. "
    "So can a small frozen or lagging pool, or a fallback, without any drift: let the pool grow, or get "
    "labels sooner.",
}


def _capacity(pools: int) -> int:
    return min(max(_BUDGET // pools, _FEWEST), _MOST)


def _indices_by_pool(keys: Sequence[Any]) -> dict[Any, Array]:
    if keys.count(keys[0]) == len(keys):
        return {keys[0]: np.arange(len(keys))}
    by_pool = defaultdict[Any, list[int]](list)
    for index, key in enumerate(keys):
        by_pool[key].append(index)
    return {key: np.array(indices) for key, indices in by_pool.items()}


class Alarm(NamedTuple):
    """A monitor's alarm.

    `group` and `label` name the pool. Each is None where pools are not kept apart by it.
    """

    kind: AlarmKind
    group: Hashable
    label: Hashable
    message: str


class PoolMonitor:
    """Both monitors' state for one pool: a sample of its scores to rank among, and the evidence so far."""

    def __init__(self) -> None:
        self.pool = Ranks()
        self.evidence = self.drift, self.errors = RankEvidence(), MissEvidence()
        self.runs = Runs()


class Outcomes(NamedTuple):
    """Some judged labels, as columns."""

    judgements: Judgements
    predictions: Array
    labels: Array
    # The error rate that each was promised, and whether the error monitor takes it. That leaves out a region
    # that was warming up, or whose threshold was not its pool's.
    targets: Array
    is_tested: Array

    def only(self, indices: list[int]) -> "Outcomes":
        judgements = Judgements._make(column[indices] for column in self.judgements)
        return Outcomes(judgements, *(column[indices] for column in self[1:]))

    def example(self, index: int) -> Example:
        return self.predictions.item(index), self.labels.item(index)


def outcomes_of(
    regions: Columns[Any], labels: Array, judgements: Judgements, targets: Array, is_warm: Array
) -> Outcomes:
    return Outcomes(judgements, regions["prediction"], labels, targets, is_warm & ~regions["_one_off"])


class Monitors:
    """Says when a machine's scores are no longer exchangeable, or its regions miss too often.

    While nothing is wrong, both monitors over all pools raise at most one alarm in `false_alarm_every`
    labels, on average. Each starts afresh after its alarm.

    >>> from stream_cp.conformal.machines.intervals import IntervalMachine
    >>> monitors, kinds = Monitors(machine := IntervalMachine(confidence_level=0.9)), set()
    >>> for label in range(100):
    ...     region = machine.predict(machine.read(0.0))
    ...     kinds |= {alarm.kind for alarm in monitors.update(region, label, machine.update(region, label))}
    >>> sorted(kinds)
    ['drift', 'errors']
    """

    # The indices, in the last batch, of the labels that repeated the one before them and were left out.
    repeats: Sequence[int] = ()

    def __init__(self, machine: ConfidenceMachine[Any], false_alarm_every: float = FALSE_ALARM_EVERY) -> None:
        if (
            not isinstance(false_alarm_every, (int, float, np.integer))
            or not 1 < false_alarm_every <= LARGEST
        ):
            raise ValueError(
                f"false_alarm_every must be a number of labels above 1, not {false_alarm_every!r}"
            )
        self.machine = machine
        self.false_alarm_every = false_alarm_every
        self._thresholds = {kind: float(false_alarm_every) / share for kind, share in _SHARES.items()}
        self._draws = Draws(machine.options.seed, "monitor")
        self._by_pool: dict[Key, PoolMonitor] = {}
        self._capacity = _MOST
        # What `update_many` has found so far: the repeats, and each alarm's kind after its label's index.
        self._repeats: list[int] = []
        self._sounded: list[tuple[int, AlarmKind]] = []
        # The scores added to each pool, or None where the pool was replaced and must be saved whole.
        self._journal: dict[Key, array[float] | None] | None = None
        self._reset_maxima()

    def update(self, region: Region, label: Any, judgement: Judgement) -> list[Alarm]:
        """Takes the label that the machine has just judged."""
        (covered, status, score, key), self.repeats = judgement, ()
        if key is None:
            return []
        target = self.machine.target(label, region.confidence_level)
        outcome = covered if status != "warming_up" and not region._one_off else None
        kinds = self._take(
            key, score, (region.prediction, label), outcome, target, self._draws.draw(), self._draws.count
        )
        if kinds is None:
            self.repeats = (0,)
        return [self._alarm(kind, key, target) for kind in kinds] if kinds else []

    def update_many(self, outcomes: Outcomes) -> list[tuple[int, Alarm]]:
        """As `update` for each in turn. Each alarm comes with its label's index."""
        keys, scores = outcomes.judgements.keys.tolist(), outcomes.judgements.scores
        if None in keys:  # these are not monitored
            own = [index for index, key in enumerate(keys) if key is not None]
            alarms = self.update_many(outcomes.only(own))
            self.repeats = [own[at] for at in self.repeats]
            return [(own[at], alarm) for at, alarm in alarms]
        self._repeats, self._sounded, drawn = [], [], self._draws.count
        by_pool = _indices_by_pool(keys) if len(keys) >= _FEWEST_FOR_NUMPY else {}
        pools = len(self._by_pool) + sum(key not in self._by_pool for key in by_pool)
        # Pools are independent, unless a new one lowers the capacity of all.
        if by_pool and _capacity(pools) == self._capacity:
            draws = self._draws.peek(len(keys))
            self._draws.count += len(keys)
            for key, indices in by_pool.items():
                self._take_pool(outcomes, key, indices, scores[indices], draws[indices], drawn)
        else:
            for index in range(len(keys)):
                self._take_row(outcomes, index, self._draws.draw(), self._draws.count)
        self.repeats = sorted(self._repeats)
        return [
            (at, self._alarm(kind, keys[at], outcomes.targets.item(at))) for at, kind in sorted(self._sounded)
        ]

    def evidence(self) -> dict[AlarmKind, float]:
        """How near each monitor is to an alarm in its worst pool, from 0 to 1 on a logarithmic scale."""
        for monitor in self._changed:
            for maximum, statistic in zip(self._maxima, monitor.evidence, strict=True):
                maximum.note(statistic)
        self._changed.clear()
        pairs = zip(self._maxima, self._thresholds.items(), strict=True)
        return {kind: maximum.progress(threshold) for maximum, (kind, threshold) in pairs}

    def remove(self, keys: Iterable[Key]) -> None:
        """Drops the monitors of these pools. A delta does not record that, so take a snapshot."""
        for key in keys:
            self._by_pool.pop(key, None)
        self._capacity = _capacity(max(len(self._by_pool), 1))
        self._reset_maxima()

    # Saved like a machine, under pool names that no machine uses. The key "watches" holds each `PoolMonitor`.

    def save(self) -> Saved:
        return self._saved(dict.fromkeys(self._by_pool))

    def save_changes(self) -> Saved:
        journal, self._journal = self._journal, defaultdict(no_scores)
        return self._saved(journal or {})

    def restore(self, saved: Saved) -> None:
        for name, (whole, *stakes) in saved.notes.get("watches", {}).items():
            key = key_of(name)
            monitor = self._open(key)
            if whole:
                monitor.pool = Ranks()
            monitor.pool.extend(saved.scores.get(MONITORED + name, ()))
            monitor.drift.stakes, monitor.errors.stakes = map(list, stakes)
        for name, runs in saved.notes.get("runs", {}).items():
            self._open(key_of(name)).runs = Runs(*runs)
        self._draws.count = saved.notes.get("monitor_draws", self._draws.count)

    def _saved(self, changes: Mapping[Key, Scores | None]) -> Saved:
        saved = Saved({}, {"monitor_draws": self._draws.count, "watches": {}, "runs": {}})
        for key, added in changes.items():
            name, monitor = name_of(key), self._by_pool[key]
            saved.scores[MONITORED + name] = monitor.pool.to_array() if added is None else added
            saved.notes["watches"][name] = [added is None, *(bets.stakes.copy() for bets in monitor.evidence)]
            saved.notes["runs"][name] = monitor.runs.save()
        return saved

    def _reset_maxima(self) -> None:
        self._maxima = Maximum(), Maximum()
        # The pools whose evidence has moved since the maxima were last told.
        self._changed = set(self._by_pool.values())

    def _take(
        self,
        key: Key,
        score: float,
        example: Example,
        covered: bool | None,
        target: float,
        draw: float,
        number: int,
    ) -> list[AlarmKind] | None:
        """Runs both monitors on one label, and gives those that sound, or None if it is left out as a repeat.

        Its random draw has that `number`. `covered` is None if the error monitor does not take it.
        """
        monitor, kinds = self._open(key), list[AlarmKind]()
        if monitor.runs.is_repeat(score, example, monitor.pool):
            return None
        above, ties = monitor.pool.add(score)
        # The p-value rule in floats: a bet compares it with no level, so rounding does no harm.
        p_value = (above + draw * (ties + 1)) / monitor.pool.size
        if self.machine.tails == 2:  # either tail is strange; the folded value is uniform too
            p_value = 2 * min(p_value, 1 - p_value) or 1.0
        if monitor.drift.update_until_alarm((p_value,), self._thresholds["drift"]):
            kinds.append("drift")
        self._note_ranked(key, monitor, (score,), number, sounded=bool(kinds))
        if covered is not None and monitor.errors.update_many((covered,), target, self._thresholds["errors"]):
            kinds.append("errors")
        return kinds

    def _take_row(self, outcomes: Outcomes, index: int, draw: float, number: int) -> None:
        (covered, _, scores, keys), target = outcomes.judgements, outcomes.targets.item(index)
        outcome = covered.item(index) if outcomes.is_tested[index] else None
        kinds = self._take(
            keys[index], scores.item(index), outcomes.example(index), outcome, target, draw, number
        )
        if kinds is None:
            self._repeats.append(index)
        elif kinds:
            self._sounded += [(index, kind) for kind in kinds]

    def _take_pool(
        self, outcomes: Outcomes, key: Key, indices: Array, scores: Array, draws: Array, drawn: int
    ) -> None:
        """Takes one pool's labels. Those between two that may repeat are ranked together."""
        monitor, start = self._open(key), 0
        may_repeat = [0] * (scores.item(0) == monitor.runs.score) + [
            at
            for at in ((scores[1:] == scores[:-1]).nonzero()[0] + 1).tolist()
            if outcomes.example(indices[at]) == outcomes.example(indices[at - 1])
        ]
        for stop in (*may_repeat, len(indices)):
            if stop - start >= _FEWEST_FOR_NUMPY:
                own = indices[start:stop]
                monitor.runs.pass_distinct(scores.item(stop - 1), outcomes.example(own[-1]), len(own))
                self._test_scores(key, own, scores[start:stop], draws[start:stop], drawn)
                self._test_misses(outcomes, monitor, own[outcomes.is_tested[own]])
                start = stop
            for at in range(start, min(stop + 1, len(indices))):
                self._take_row(outcomes, indices.item(at), draws.item(at), drawn + indices.item(at) + 1)
            start = stop + 1

    def _test_scores(self, key: Key, indices: Array, scores: Array, draws: Array, drawn: int) -> None:
        """Runs the drift monitor a stretch at a time, up to a full pool or an alarm."""
        monitor, done = self._by_pool[key], 0
        while done < len(scores):
            pool = monitor.pool
            stop = min(done + min(max(self._capacity - pool.size, 1), MOST_AT_ONCE), len(scores))
            above, ties = pool.peek(scores[done:stop])
            p_values = (above + draws[done:stop] * (ties + 1)) / np.arange(
                pool.size + 1, pool.size + 1 + stop - done
            )
            if self.machine.tails == 2:
                p_values = 2 * np.minimum(p_values, 1 - p_values)
                p_values[p_values == 0] = 1.0
            taken = monitor.drift.update_until_alarm(p_values.tolist(), self._thresholds["drift"])
            stretch = scores[done : done + taken if taken else stop]
            pool.extend(stretch)
            done += len(stretch)
            last = indices.item(done - 1)
            self._note_ranked(key, monitor, stretch.data, drawn + last + 1, sounded=bool(taken))
            if taken:
                self._sounded.append((last, "drift"))

    def _test_misses(self, outcomes: Outcomes, monitor: PoolMonitor, indices: Array) -> None:
        """Runs the error monitor, on each run of labels that were promised the same."""
        targets, covered = outcomes.targets[indices], outcomes.judgements.covered[indices].tolist()
        changes = ((targets[1:] != targets[:-1]).nonzero()[0] + 1).tolist()
        for start, stop in pairwise([0, *changes, len(covered)] if covered else ()):
            for at in monitor.errors.update_many(
                covered[start:stop], targets.item(start), self._thresholds["errors"]
            ):
                self._sounded.append((indices.item(start + at), "errors"))

    def _note_ranked(
        self, key: Key, monitor: PoolMonitor, scores: Iterable[Any], number: int, *, sounded: bool
    ) -> None:
        """Call once these scores have joined the monitor's pool. `number` is that of the last one's draw.

        A full pool keeps a random half. The earlier p-values tell only the scores' order of arrival. A random
        half of their values is blind to that order, which the latest half would not be, so the next p-values
        stay exact.
        """
        if sounded:
            self._replace_pool(key, monitor, ())  # or one change would go on raising alarms
        elif monitor.pool.size >= self._capacity:
            chosen = Draws(self.machine.options.seed, f"thin {number}").sample(
                monitor.pool.size, self._capacity // 2
            )
            self._replace_pool(key, monitor, monitor.pool.to_array()[chosen])
        elif self._journal is not None and (added := self._journal[key]) is not None:
            added.extend(scores)

    def _alarm(self, kind: AlarmKind, key: Key, target: float) -> Alarm:
        group, pool_label = key
        where = f" of {name}" if (name := described((group, pool_label))) else ""
        adapts = self.machine.adapt in ("on_drift", "auto")
        remedy = self.machine.drift_remedy or (
            "wait for the pool to adapt" if adapts else 'try adapt = "auto"'
        )
        message = _ADVICE[kind].format(where=where, target=100 * target, remedy=remedy)
        return Alarm(kind, group, pool_label, message)

    def _open(self, key: Key) -> PoolMonitor:
        """The pool's monitor, about to be changed. It is made if there is none."""
        if (monitor := self._by_pool.get(key)) is None:
            monitor = self._by_pool[key] = PoolMonitor()
            self._capacity = _capacity(len(self._by_pool))
        self._changed.add(monitor)
        return monitor

    def _replace_pool(self, key: Key, monitor: PoolMonitor, scores: Scores) -> None:
        monitor.pool = Ranks(scores)
        if self._journal is not None:
            self._journal[key] = None
