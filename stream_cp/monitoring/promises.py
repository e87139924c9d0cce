"""Gathers the outcomes of each promise that a stream makes: to all its events, and to each group or class."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from stream_cp.counting.breakdowns import OTHER
from stream_cp.counting.counts import Counts, Floats
from stream_cp.engine.stats import Stats
from stream_cp.monitoring.bounds import Promise, Span
from stream_cp.monitoring.overdue import Overdue
from stream_cp.monitoring.slices import Slice

# The spans that are shorter than a cohort, in outcomes. A job with many partitions has few in each.
SHORT_SPANS = 16, 32
# Misses that hang together are looked for in stretches of so many outcomes.
_STRETCHES = 32, 256
# Misses count as labelled sooner or later than the rest if their mean delays differ by this factor.
_DELAYS_APART = 1.5


def promises(stats: Stats, by_cohort: Floats, slices: Sequence[Slice], overdue: Overdue) -> list[Promise]:
    """The promise to the whole stream, and then one for each group or class that has its own pool."""
    gather = _Gatherer(stats, Counts.of(by_cohort))
    unlabelled, pools = overdue.since_each(by_cohort), stats.adapting_pools
    found = [Promise(None, "", bool(pools), gather.of_the_stream(unlabelled))]
    adapting = {"group": {str(group) for group, _ in pools}, "class": {str(label) for _, label in pools}}
    for each in slices:
        if each.promised:
            # The class of a label that has not come is not known, so any may be this one's.
            own = unlabelled if each.by in ("class", "decided") else overdue.since_each(each.by_cohort)
            is_one_of_all = each.value == OTHER or stats.adapt == "long_run"
            adapts = each.value in adapting.get(each.by, ()) or (is_one_of_all and bool(pools))
            found.append(Promise(None, str(each), adapts, gather.of_a_slice(Counts.of(each.by_cohort), own)))
    return found


class _Gatherer:
    """Makes the spans of one stream's promises."""

    def __init__(self, stats: Stats, total: Counts) -> None:
        self._stats, self._total, history = stats, total, stats.history()
        missed_after, all_after = history.delays.means()
        self._misses_come_first = _DELAYS_APART * missed_after < all_after
        # Where misses are slow to come, they are so many times as common among the labels still to come.
        self._late_factor = missed_after / all_after if missed_after > _DELAYS_APART * all_after > 0 else 0
        self._failures = history.recent.failures_by_event()
        self._effect = _design_effect(self._failures)
        # The share of a stream's events that wait for their label at one time, while those are slow.
        slow, length = history.delays.quantile(0.9) or 0, history.cohorts.length
        self._waiting_share = min(slow / length, 1) if length > 0 else 0

    def of_the_stream(self, overdue: Floats) -> Floats:
        stats, total = self._stats, self._total
        pools = max(stats.pool_size / stats.config.calibration.freeze_after, 1)
        spans = self._spans(total, total.trials, total.failures, overdue, pools)
        whole, short = Span(*spans[-1]), []
        for size in SHORT_SPANS:
            # These are first outcomes, which no correction or reset changes. So only a few are taken.
            trials = min(size, len(self._failures), whole.trials) * (not self._misses_come_first)
            failures = self._failures[len(self._failures) - int(trials) :].sum()
            luck = trials * whole.spread_by_law / max(whole.trials, 1)
            short.append(Span(size, trials, failures, trials * whole.target, 0, trials * self._effect, luck))
        return np.vstack([short, spans])

    def of_a_slice(self, counts: Counts, overdue: Floats) -> Floats:
        """Counts only the regions of the slice's own pool: the shared pool promises it nothing."""
        failures, trials = counts.in_own_pool
        return self._spans(counts, trials, failures, overdue, 1)

    def _spans(
        self, counts: Counts, trials: Floats, failures: Floats, overdue: Floats, pools: float
    ) -> Floats:
        """Sums counts by cohort into a `Span` for the latest cohort, the latest two, and so on.

        `luck` is the variance that comes from the pool being a sample. Regions that a pool of m scores made
        before each other's labels came have misses with a covariance of 1/m times their variance. For a
        frozen pool, that is true of all its regions.
        """
        settings, needed = self._stats.config.calibration, self._stats.scores_needed
        most = pools * min(settings.freeze_after, settings.window_size or settings.freeze_after)
        after = needed + trials.cumsum()
        growing = np.log(np.minimum(after, most).clip(1) / np.minimum(after - trials, most).clip(1))
        full = np.minimum(trials, after - most).clip(0)
        waiting = self._waiting_share * max(counts.awaited.sum(), counts.labelled.sum())
        expected = trials * counts.target
        to_come = (counts.awaited - counts.labelled).clip(0) * (trials > 0)
        overdue = np.maximum(
            overdue, (to_come * (self._late_factor * counts.target).clip(max=1))[::-1].cumsum()
        )
        overdue += _hidden_in_repeats(counts)
        if self._misses_come_first:  # the latest labels are then mostly misses, so the rest count as covered
            trials, expected = trials + to_come, expected + to_come * counts.target
        events, trials, failures, expected, growing, full = (
            each[::-1].cumsum() for each in (self._total.events, trials, failures, expected, growing, full)
        )
        luck = np.minimum(trials, 2 * waiting) * growing
        luck += (np.minimum(full, 2 * waiting) if settings.window_size else full) * full / most
        spread = trials * self._effect
        return np.column_stack(
            [events, trials, failures, expected, overdue, spread, spread + luck * self._effect]
        )


def _hidden_in_repeats(counts: Counts) -> Floats:
    """A record that repeats is one trial. This is how many misses that hides, in each span."""
    missed, judged, failures, trials = (
        each[::-1].cumsum() for each in (counts.missed, counts.judged, counts.failures, counts.trials)
    )
    return np.asarray((missed * trials / judged.clip(1) - failures).clip(0))


def _design_effect(failures: NDArray[np.bool_]) -> float:
    """How many times more the misses vary than independent ones would. It is 1 unless they clearly do.

    Neighbouring stretches are compared, so that a drift does not count. Nor does one spell of misses,
    each end of which can show in two comparisons.
    """
    effect, rate = 1.0, float(failures.mean()) if len(failures) else 0.0
    for length in _STRETCHES:
        counts = failures[len(failures) % length :].reshape(-1, length).sum(axis=1)
        squares = np.sort(np.diff(counts) ** 2.0)[:-4]
        if len(squares) > 1 and 0 < rate < 1:
            ratio = squares.mean() / (2 * length * rate * (1 - rate))
            effect = max(effect, 1.5 * ratio) if ratio > 1 + 5 / np.sqrt(len(squares)) else effect
    return effect
