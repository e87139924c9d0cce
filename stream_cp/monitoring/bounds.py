"""Bounds on the true error rate of one promise, from its outcomes over spans of time that all end now.

Each bound is a confidence sequence (significance.py), so it holds however often it is looked at. Outcomes
that hang together count as fewer independent ones, by Kish's design effect.
"""

from bisect import bisect_left
from collections.abc import Callable
from functools import partial
from math import log
from typing import Any, Literal, NamedTuple

import numpy as np

from stream_cp.counting.counts import Floats
from stream_cp.monitoring.significance import SIGNIFICANCE_LEVEL, evidence

# The chance that a bound is wrong: a lower one over a span that may start anywhere, one that only raises a
# doubt, and an upper one.
_OF_A_RECENT_SPAN, _OF_A_DOUBT, _OF_THE_UPPER = SIGNIFICANCE_LEVEL / 1_000, 0.005, 0.05
# "Lately" is the span with so many expected misses. A spell of misses is over once so many look right again.
_MISSES_LATELY, _MISSES_TO_CLEAR = 100, 15
# Adaptation promises the long run, so it may owe this share of the misses that a span expects.
_OWED = 0.2
# Until a stream is this long, it has not shown how its events hang together, and they count as fewer.
_TRIALS_TO_SHOW = 2_000

Standing = Literal["over", "over_lately", "in_doubt", "open", "near"]


class Span(NamedTuple):
    """Counts that add up over partitions. Each field is a number, or an array over spans."""

    # The events of the whole stream in the span, and the promise's own outcomes and overdue labels.
    events: Any
    trials: Any
    failures: Any
    expected: Any
    overdue: Any
    # The variance of the failures, in units of one independent trial's. The second also has the luck of the
    # pools that made the regions, which changes a true error rate and breaks no promise.
    spread: Any
    spread_by_law: Any

    @property
    def target(self) -> Any:
        return self.expected / np.maximum(self.trials, 1e-9)

    @property
    def error_rate(self) -> Any:
        return self.failures / np.maximum(self.trials, 1e-9)


class Promise(NamedTuple):
    """The level that a stream, or a group or class with a `name`, is promised."""

    variant: str | None
    name: str
    adapts: bool
    # Indexed by span, from the shortest to the whole stream, and by field of `Span`.
    spans: Floats


def far_above(target: float, times: float = 2) -> float:
    """That many times a small error rate. For a large one, it stays halfway to 1."""
    return min(times * target, (1 + target) / 2)


class Bounds:
    """How a promise stands among so many `comparisons`, in a stream that has had so many `trials` in all.

    It is "over" if the lower bound is above the target, and "near" if the upper is within `far_above` it.
    """

    def __init__(self, promise: Promise, comparisons: int, trials: float) -> None:
        self.promise, self._comparisons = promise, comparisons
        self._spans = spans = Span(*promise.spans.T)
        self._caution = _TRIALS_TO_SHOW / (trials + _TRIALS_TO_SHOW / 8)
        self.whole = self._span(-1)
        misses = np.minimum(spans.expected, spans.trials - spans.expected)
        # Related outcomes need a longer span, unless that would hide how the latest have gone.
        self.lately = self._first(misses >= _MISSES_LATELY)
        if self.lately.error_rate < far_above(self.lately.target):
            self.lately = self._first(misses * spans.trials >= _MISSES_LATELY * spans.spread.clip(1))
        # The latest span that is significantly over, and the one that raises the most doubt, if any do.
        self.spell = self._worst(_OF_A_RECENT_SPAN, but_the_whole=True)
        self.doubt = self.spell or self._worst(_OF_A_DOUBT)
        self.is_over = self._is_above(self.whole, self._allowed(self.whole), SIGNIFICANCE_LEVEL)

    @property
    def standing(self) -> Standing:
        if self.is_over or self.spell:
            return "over" if self.is_over else "over_lately"
        if self.doubt:
            return "in_doubt"
        return "near" if self._is_below(self.lately, far_above(self.lately.target)) else "open"

    @property
    def is_at_risk(self) -> bool:
        """Whether it is over, or in a doubt that one run of related events would not explain."""
        doubt = self.doubt
        is_firm = doubt is not None and doubt.expected >= _MISSES_TO_CLEAR and doubt.spread <= doubt.trials
        return is_firm or self.is_over or self.spell is not None

    def ends(self) -> tuple[float, float]:
        """The least and the greatest that the true error rate can be lately, or where it is over."""
        span = self.spell or (self.whole if self.is_over else self.lately)
        risk = SIGNIFICANCE_LEVEL if span == self.whole else _OF_A_RECENT_SPAN
        if not span.trials:
            return 0.0, 1.0
        low = _first_rate(lambda rate: not self._is_above(span, rate, risk))
        high = max(_first_rate(partial(self._is_below, each)) for each in (span, self.lately))
        # After a spell that is over, what it showed is no longer so.
        return (low if self.spell or self.is_over else min(low, span.target)), high

    def _span(self, index: int) -> Span:
        return Span(*self.promise.spans[index].tolist())

    def _first(self, is_enough: Any) -> Span:
        return self._span(int(is_enough.argmax()) if is_enough.any() else -1)

    def _allowed(self, span: Span) -> float:
        return far_above(span.target, 1 + _OWED) if self.promise.adapts else float(span.target)

    def _worst(self, risk: float, *, but_the_whole: bool = False) -> Span | None:
        """The span with the most evidence of too many misses, if that is enough, unless its spell is over."""
        spans = self._spans
        is_suspect = spans.failures - spans.expected > 2 * np.sqrt(spans.target * spans.spread_by_law)
        is_suspect &= (spans.trials < spans.trials[-1]) | (not but_the_whole)
        span = max(
            map(self._span, np.flatnonzero(is_suspect).tolist()),
            key=lambda each: _evidence(each, each.target, each.spread_by_law),
            default=None,
        )
        if span is None or not self._is_above(span, self._allowed(span), risk):
            return None
        newest = self._first((spans.expected >= _MISSES_TO_CLEAR) | (spans.trials >= span.trials))
        rate = (newest.failures + newest.overdue) / max(newest.trials + newest.overdue, 1e-9)
        return span if rate - newest.target > (span.error_rate - span.target) / 3 else None

    def _is_above(self, span: Span, rate: float, risk: float) -> bool:
        spread = span.spread_by_law + self._caution * span.trials
        return bool(span.error_rate > rate and _evidence(span, rate, spread) > log(self._comparisons / risk))

    def _is_below(self, span: Span, rate: float) -> bool:
        """Every label that is overdue counts as a miss."""
        of_labelled = rate - (1 - rate) * span.overdue / max(span.trials, 1)
        return bool(
            span.error_rate < of_labelled and _evidence(span, of_labelled, span.spread) > -log(_OF_THE_UPPER)
        )


def _evidence(span: Span, rate: float, spread: float) -> float:
    share = span.trials / max(spread, span.trials, 1)
    return evidence(span.failures * share, span.trials * share, rate)


def _first_rate(is_past: Callable[[float], bool]) -> float:
    """The least error rate, in millionths, from which this is true."""
    return bisect_left(range(10**6), True, 1, key=lambda millionths: is_past(millionths / 10**6)) / 10**6
