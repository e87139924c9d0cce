"""The drift monitor and the error monitor, for every pool of one calibrator.

Drift ranks each score when its label arrives, smoothed, among the earlier ones. Exchangeable scores make
those p-values uniform and independent (Vovk, Nouretdinov and Gammerman, Testing Exchangeability On-Line,
2003). The regions' own p-values would not do: a window, a freeze or late labels tie them to each other.
"""

from array import array
from collections import defaultdict
from collections.abc import Hashable, Mapping
from typing import Any, Literal, NamedTuple

from stream_cp.conformal import rule
from stream_cp.conformal.calibrator import Calibrator, Region
from stream_cp.conformal.draws import Draws
from stream_cp.conformal.evidence import MissEvidence, RankEvidence
from stream_cp.conformal.pool import Scores
from stream_cp.conformal.ranks import Ranks
from stream_cp.conformal.storage import MONITORED, Key, Saved, key_of, name_of, no_scores
from stream_cp.conformal.values import LARGEST

FALSE_ALARM_EVERY = 1_000_000_000

Kind = Literal["drift", "errors"]

# Of the false alarms allowed. Drift gets most, since it is the one that can be quick. A tenth is held back:
# late labels, windows and adaptation make misses bunch, which the error monitor's bets do not allow for.
_SHARES: dict[Kind, float] = {"drift": 0.8, "errors": 0.1}

# The pools share a budget of scores, within these limits for each.
_BUDGET, _FEWEST, _MOST = 2**20, 256, 8192

_ADVICE: dict[Kind, str] = {
    "drift": "The scores{where} are no longer exchangeable: the data or the model has changed. If the error "
    'rate has moved too, try adapt = "auto", or retrain and give the new model its own group.',
    "errors": "Regions{where} miss more than the target of {target:.4g}%. Drift can cause that: try "
    'adapt = "auto". So can a small frozen or lagging pool, or a fallback, without any drift: let the pool '
    "grow, or get labels sooner.",
}


class Alarm(NamedTuple):
    """`group` and `label` name the pool. Each is None where pools are not kept apart by it."""

    kind: Kind
    group: Hashable
    label: Hashable
    message: str


class Watch:
    """Both monitors' state for one pool."""

    def __init__(self) -> None:
        self.pool = Ranks()
        self.evidence = self.drift, self.errors = RankEvidence(), MissEvidence()


class Monitors:
    """Says when a calibrator's assumption or its promise has stopped holding.

    While nothing is wrong, both monitors over all pools raise at most one alarm in `false_alarm_every`
    labels, on average. Each starts afresh after its alarm.

    >>> from stream_cp import IntervalCalibrator
    >>> calibrator = IntervalCalibrator(0.9)
    >>> monitors, kinds = Monitors(calibrator), set()
    >>> for label in range(100):
    ...     region = calibrator.predict(0.0)
    ...     covered = calibrator.update(region, label)
    ...     kinds.update(alarm.kind for alarm in monitors.update(region, label))
    >>> sorted(kinds)
    ['drift', 'errors']
    """

    def __init__(self, calibrator: Calibrator[Any], false_alarm_every: float = FALSE_ALARM_EVERY) -> None:
        if not isinstance(false_alarm_every, (int, float)) or not 1 < false_alarm_every <= LARGEST:
            raise ValueError(
                f"false_alarm_every must be a number of labels above 1, not {false_alarm_every!r}"
            )
        self.calibrator = calibrator
        self.false_alarm_every = false_alarm_every
        self._thresholds = {kind: false_alarm_every / share for kind, share in _SHARES.items()}
        self._draws = Draws(calibrator.seed, "monitor")
        self._watches: dict[Key, Watch] = {}
        self._capacity = _MOST
        # The scores added to each pool, or None where the pool was replaced and must be saved whole.
        self._journal: dict[Key, array[float] | None] | None = None

    def update(self, region: Region, label: Any) -> list[Alarm]:
        """Call this once for each label, after the calibrator's own `update`."""
        calibrator, plan = self.calibrator, self.calibrator._plan
        score = calibrator._score(region, label)
        stratum = calibrator._strata.find(region.group, label if plan.by_label else None)
        if stratum is None:
            return []
        key, alarms = stratum.key, []
        watch = self._watches.get(key) or self._open(key)
        target = plan.target(label, region.confidence_level)
        if watch.drift.update(self._rank(key, watch, score), self._thresholds["drift"]):
            self._replace(key, watch, ())  # or one change would go on raising alarms
            alarms.append(_alarm("drift", key, target))
        counts = region._status_of(label) != "warming_up" and not region._one_off
        if counts and watch.errors.update(label not in region, target, self._thresholds["errors"]):
            alarms.append(_alarm("errors", key, target))
        return alarms

    def evidence(self) -> dict[Kind, float]:
        """How near each monitor is to an alarm in its worst pool, from 0 to 1 on a logarithmic scale."""
        watches = [*self._watches.values()]
        return {
            kind: max((watch.evidence[index].progress(threshold) for watch in watches), default=0.0)
            for index, (kind, threshold) in enumerate(self._thresholds.items())
        }

    def _open(self, key: Key) -> Watch:
        watch = self._watches[key] = Watch()
        self._capacity = min(max(_BUDGET // len(self._watches), _FEWEST), _MOST)
        return watch

    def _rank(self, key: Key, watch: Watch, score: float) -> float:
        pool = watch.pool
        above, ties = pool.add(score)
        p_value = rule.rough_ratio(above, ties, pool.size - 1, self._draws.draw())
        if self._journal is not None and (added := self._journal[key]) is not None:
            added.append(score)
        if pool.size >= self._capacity:
            # The earlier p-values tell only the scores' order of arrival. A random half of their values
            # is blind to that order, which the latest half would not be, so the next p-values stay exact.
            self._replace(key, watch, pool.to_array()[self._draws.sample(pool.size, self._capacity // 2)])
        if self.calibrator._tails == 2:  # either tail is strange; the fold is uniform too
            return 2 * min(p_value, 1 - p_value) or 1.0
        return p_value

    def _replace(self, key: Key, watch: Watch, scores: Scores) -> None:
        watch.pool = Ranks(scores)
        if self._journal is not None:
            self._journal[key] = None

    # Stored as a calibrator is, under pool names that no calibrator uses.

    def _save(self) -> Saved:
        return self._saved(dict.fromkeys(self._watches))

    def _save_changes(self) -> Saved:
        journal, self._journal = self._journal, defaultdict(no_scores)
        return self._saved(journal or {})

    def _restore(self, saved: Saved) -> None:
        for name, (whole, *stakes) in saved.notes.get("watches", {}).items():
            key = key_of(name)
            watch = self._watches.get(key) or self._open(key)
            scores = saved.scores.get(MONITORED + name, ())
            if whole:
                watch.pool = Ranks()
            watch.pool.extend(scores)
            watch.drift.stakes, watch.errors.stakes = map(list, stakes)
        self._draws.count = saved.notes.get("monitor_draws", self._draws.count)

    def _stored_scores(self) -> int:
        return sum(watch.pool.size for watch in self._watches.values())

    def _saved(self, changes: Mapping[Key, Scores | None]) -> Saved:
        saved = Saved({}, {"monitor_draws": self._draws.count, "watches": {}})
        for key, added in changes.items():
            name, watch = name_of(key), self._watches[key]
            saved.scores[MONITORED + name] = watch.pool.to_array() if added is None else added
            saved.notes["watches"][name] = [added is None, *(bets.stakes.copy() for bets in watch.evidence)]
        return saved


def _alarm(kind: Kind, key: Key, target: float) -> Alarm:
    parts = [
        f"{word} {part!r}" for word, part in zip(("group", "label"), key, strict=True) if part is not None
    ]
    where = f" of {', '.join(parts)}" if parts else ""
    return Alarm(kind, *key, _ADVICE[kind].format(where=where, target=100 * target))
