"""Classification: probabilities in, a set of classes out."""

from collections.abc import Collection, Hashable, Iterable, Iterator, Mapping
from fractions import Fraction
from math import inf, nextafter
from typing import Any

from msgspec import Struct, structs

from stream_cp.conformal import rule
from stream_cp.conformal.adaptation import AutoLevel
from stream_cp.conformal.calibrator import Calibrator, Status
from stream_cp.conformal.options import FREEZE_AFTER, MAX_GROUPS, Plan
from stream_cp.conformal.set_scores import Function, Probabilities, set_score
from stream_cp.conformal.values import (
    are_plain_probabilities,
    as_probabilities,
    check_class,
    check_group,
    is_closed,
)

_BY_READINESS: tuple[Status, ...] = ("warming_up", "fallback", "calibrated")


class PredictionSet(Struct, frozen=True, array_like=True):
    """The classes that cannot be ruled out, most probable first.

    `includes_unknown` speaks for every class that `prediction` does not mention. `p_values`, `confidence`
    (one minus the second largest p-value) and `credibility` (the largest) are None unless asked for.
    """

    # Stored state holds these by position: a new field goes last, with a default.
    labels: tuple[Any, ...]
    includes_unknown: bool
    confidence_level: float
    pool_size: int
    status: Status
    prediction: dict[Any, float]
    tau: float
    _closed: bool
    p_values: dict[Any, float] | None = None
    confidence: float | None = None
    credibility: float | None = None
    group: Any = None
    _marks: tuple[int, ...] = ()
    _draw: float | None = None
    _one_off: bool = False
    # By label, while any class is not ready: how ready each is, in the order of `prediction`.
    _readiness: tuple[int, ...] = ()

    @property
    def empty(self) -> bool:
        return not self

    def _status_of(self, label: Any) -> Status:
        """A set that is warming up for one class can still miss another, and such a miss must count."""
        if not self._readiness:
            return self.status
        if label in self.prediction:
            return _BY_READINESS[self._readiness[[*self.prediction].index(label)]]
        return "warming_up" if self.includes_unknown else "calibrated"

    def __contains__(self, label: Any) -> bool:
        return label in self.labels or (self.includes_unknown and label not in self.prediction)

    def __iter__(self) -> Iterator[Any]:
        return iter(self.labels)

    def __len__(self) -> int:
        return len(self.labels)

    def __bool__(self) -> bool:
        return bool(self.labels) or self.includes_unknown

    def __repr__(self) -> str:
        listed = [*map(repr, self.labels), *["..."] * self.includes_unknown]
        return f"<PredictionSet {{{', '.join(listed)}}} at {self.confidence_level}, {self.status}>"


class SetCalibrator(Calibrator[PredictionSet]):
    """Turns any classifier's probabilities into sets that miss at most 1 - confidence_level of the time.

    Parameters
    ----------
    confidence_level
        The share of labels to cover. With `by_label` it may map each label to its own; a label that the map
        leaves out gets the highest, and regions state the lowest.
    classes
        Classes to list even where a prediction omits them, and the order of a prediction given as a list.
    score
        "lac", "margin", "aps" or "raps", or a function of the probabilities and a class: higher is stranger.
    by_label
        Keep a pool for each label, so that the level holds for each, however rare.
    never_empty
        Give the likeliest class in place of an empty set.
    smoothed
        Break ties at random, which makes the error rate exact where it would otherwise be an upper bound.
    seed
        Seeds those draws, and those of "aps" and "raps".
    freeze_after
        Each pool stops growing at this size. A small value gives the batch ICM.
    pac_risk
        Only this share of frozen pools may truly miss more than the target. A pool warms up until frozen.
    window_size
        Each pool keeps only its latest scores, this many.
    adapt
        "auto" or "aci" steers the long-run error rate to the target under drift. "auto" needs no tuning.
    step
        How far one label moves the level under "aci": 0.005 unless given.
    fallback
        Serve a group from a pool that all groups share, until its own is warm.
    max_groups
        The first so many groups to get a label have their own pools. Later ones use the shared pool.

    Examples
    --------
    >>> calibrator = SetCalibrator(confidence_level=0.8)
    >>> calibrator.calibrate([{"cat": p, "dog": 1 - p} for p in (0.9, 0.8, 0.7, 0.4)], ["cat"] * 4)
    >>> region = calibrator.predict({"cat": 0.45, "dog": 0.55})
    >>> region.labels
    ('dog', 'cat')
    >>> calibrator.update(region, "cat")
    True
    """

    def __init__(
        self,
        confidence_level: float | Fraction | Mapping[Any, float | Fraction] = 0.95,
        *,
        classes: Iterable[Hashable] | None = None,
        score: str | Function = "lac",
        by_label: bool = False,
        never_empty: bool = False,
        smoothed: bool = False,
        seed: int = 0,
        freeze_after: int = FREEZE_AFTER,
        pac_risk: float | Fraction | None = None,
        window_size: int | None = None,
        adapt: str = "off",
        step: float | None = None,
        fallback: bool = False,
        max_groups: int = MAX_GROUPS,
    ) -> None:
        self.confidence_level = confidence_level
        self.classes = () if classes is None else tuple(classes)
        self.score = score
        self.by_label = by_label
        self.never_empty = never_empty
        self.smoothed = smoothed
        self.seed = seed
        self.freeze_after = freeze_after
        self.pac_risk = pac_risk
        self.window_size = window_size
        self.adapt = adapt
        self.step = step
        self.fallback = fallback
        self.max_groups = max_groups
        self._scoring = set_score(score)
        super().__init__(Plan(self, AutoLevel, by_label=by_label))
        if len(set(self.classes)) < len(self.classes):
            raise ValueError(f"classes names a class twice: {list(self.classes)}")
        if self.classes:
            self._check_levels_among(self.classes)

    def predict(
        self,
        prediction: Any,
        *,
        group: Hashable = None,
        confidence_level: float | Fraction | None = None,
        with_p_values: bool = False,
    ) -> PredictionSet:
        """The set for a map of probabilities, a list in the order of `classes`, or the second class's one.

        It comes from `group`'s pool. A level given here holds for this call, and is not adapted.
        """
        if type(prediction) is dict and not self.classes and are_plain_probabilities(prediction):
            probabilities, closed = prediction.copy(), False
        else:
            probabilities, closed = as_probabilities(prediction, self.classes), is_closed(prediction)
        if group is not None:
            check_group(group)
        one_off = None if confidence_level is None else self._plan.for_a_tail(rule.Level(confidence_level))
        if self.by_label:
            self._list_known_classes(probabilities, closed, group)
        draw = self._score_draws.draw() if self._scoring.randomised else None
        tau = self._taus.draw() if self.smoothed else 1.0
        try:
            if self.by_label:
                scores, _ = self._scoring.of_all(probabilities, draw or 1.0)
                labels, readiness, size, marks = self._judge_by_label(scores, group, one_off, tau)
                includes_unknown, status = not self.classes, _BY_READINESS[min(readiness, default=0)]
            else:
                bound, admitted, status, size, mark = self._strata.threshold(group, None, one_off, tau)
                highest = bound if admitted else nextafter(bound, -inf)
                labels, includes_unknown = self._scoring.up_to(highest, probabilities, draw or 1.0)
                marks, readiness = (mark,), ()
        except BaseException:  # from a user's score function; a refused event must change nothing
            self._taus.count -= bool(self.smoothed)
            raise
        if len(labels) > 1:
            labels.sort(key=probabilities.__getitem__, reverse=True)
        elif not labels and self.never_empty and probabilities:
            labels = [max(probabilities, key=probabilities.__getitem__)]
        region = PredictionSet(  # by position, which is much quicker
            tuple(labels),
            includes_unknown,
            (one_off or self._level).value,
            size,
            status,
            probabilities,
            tau,
            closed,
            None,
            None,
            None,
            group,
            marks if self._adapts and not one_off else (),
            draw,
            one_off is not None,
            () if status == "calibrated" else readiness,
        )
        return self._with_p_values(region) if with_p_values else region

    def update(self, region: PredictionSet, label: Any) -> bool:
        """Learn the true label of an earlier prediction, and say whether its set covered it."""
        score = self._score(region, label)
        covered = label in region.labels or label in region  # the first test mostly spares a call
        if region._marks:
            self._feed_back(region, label, not covered)
        self._strata.add(region.group, label if self.by_label else None, score)
        return covered

    def _judge_by_label(
        self, scores: dict[Any, float], group: Hashable, one_off: rule.Level | None, tau: float
    ) -> tuple[list[Any], tuple[int, ...], int, tuple[int, ...]]:
        """The classes admitted, each pool's readiness, the least ready one's size, and each one's mark."""
        labels, marks, pools = [], [], []
        for label, score in scores.items():
            bound, admitted, status, size, mark = self._strata.threshold(group, label, one_off, tau)
            if score < bound or (score == bound and admitted):
                labels.append(label)
            marks.append(mark)
            pools.append((_BY_READINESS.index(status), size))
        return labels, tuple(ready for ready, _ in pools), min(pools, default=(0, 0))[1], tuple(marks)

    def _list_known_classes(self, probabilities: Probabilities, closed: bool, group: Hashable) -> None:
        if closed:
            self._check_levels_among(probabilities)
            return
        for label in (*self._plan.label_levels, *self._strata.labels(group)):
            probabilities.setdefault(label, 0.0)

    def _check_levels_among(self, classes: Collection[Hashable]) -> None:
        for label in self._plan.label_levels:
            if label not in classes:
                raise ValueError(f"confidence_level names {label!r}, but the classes are {list(classes)}")

    def _with_p_values(self, region: PredictionSet) -> PredictionSet:
        scores, unknown = self._scoring.of_all(region.prediction, region._draw or 1.0)
        p_values = {label: self._p_value(region, label, score) for label, score in scores.items()}
        # By label, an unknown class has an empty pool, whose p-value says nothing about this prediction.
        other = 0.0 if self.by_label else self._p_value(region, None, unknown)
        *_, second, largest = sorted([other, other, *p_values.values()])
        return structs.replace(region, p_values=p_values, confidence=1 - second, credibility=largest)

    def _score(self, region: PredictionSet, label: Any) -> float:
        check_class(label, region.prediction if region._closed else None)
        return self._scoring.of(region.prediction, label, region._draw or 1.0)

    def _score_example(self, prediction: Any, label: Any) -> float:
        probabilities = as_probabilities(prediction, self.classes)
        check_class(label, probabilities if is_closed(prediction) else None)
        draw = self._score_draws.draw() if self._scoring.randomised else 1.0
        return self._scoring.of(probabilities, label, draw)

    def _feed_back(self, region: PredictionSet, label: Any, missed: bool) -> None:
        if not self.by_label:
            self._strata.feed_back(region.group, None, region._marks[0], [missed])
        elif label in region.prediction:
            mark = region._marks[[*region.prediction].index(label)]
            self._strata.feed_back(region.group, label, mark, [missed])
