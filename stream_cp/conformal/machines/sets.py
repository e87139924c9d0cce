"""Classification: probabilities in, a set of classes out."""

from collections.abc import Collection, Hashable, Iterable, Iterator, Mapping
from itertools import filterfalse
from math import inf, nextafter
from typing import Any

from msgspec import Struct, structs

from stream_cp.conformal import rule
from stream_cp.conformal.machines.base import ConfidenceMachine, Judgement, Status, as_dict, status_at
from stream_cp.conformal.options import SetOptions, Share, check_each, names_of
from stream_cp.conformal.pools.adaptation import AutoLevel, Offers
from stream_cp.conformal.pools.settings import PoolSettings
from stream_cp.conformal.scores.sets import Probabilities, set_score
from stream_cp.conformal.sharpening.base import Sharpeners
from stream_cp.conformal.sharpening.sets import SetSharpener
from stream_cp.conformal.values import (
    Closed,
    are_plain_probabilities,
    as_probabilities,
    check_class,
    is_closed,
)

_BY_READINESS: tuple[Status, ...] = ("warming_up", "fallback", "calibrated")


class PredictionSet(Struct, frozen=True, array_like=True):
    """The classes that cannot be ruled out, most probable first.

    `includes_unknown` says whether the set also holds every class that `prediction` does not mention.
    `p_values`, `confidence` (one minus the second largest p-value) and `credibility` (the largest) are None
    unless asked for. With `sharpen`, the set is made from `adjusted`: the corrected probabilities.
    """

    # Stored state holds these by position: a new field goes last, with a default.
    labels: tuple[Any, ...]
    includes_unknown: bool
    confidence_level: float
    pool_size: int
    status: Status
    prediction: dict[Any, float]
    tau: float
    _closed: bool  # the prediction was a list or a number, so the label must be one of its classes
    p_values: dict[Any, float] | None = None
    confidence: float | None = None
    credibility: float | None = None
    group: Any = None
    _marks: tuple[int, ...] = ()  # for adaptation: each pool's label count then, from `Strata.threshold`
    _draw: float | None = None  # of a randomised score
    _one_off: bool = False  # its threshold was not its pool's: it had a level of its own, or was carried over
    # With `by_label`, until all are calibrated: each class's status, as an index into `_BY_READINESS`.
    _readiness: tuple[int, ...] = ()
    _pooled: bool = True  # its label's score will join a pool
    # For adaptation: the pool's own `labels` and `includes_unknown`, if another set was served.
    _own: tuple[tuple[Any, ...], bool] | None = None
    adjusted: dict[Any, float] | None = None
    _inputs: bytes | None = None  # what the sharpener learns from, with the label
    _offers: tuple[Offers, ...] = ()  # for adaptation: each pool's

    @property
    def empty(self) -> bool:
        return not self

    def to_dict(self) -> dict[str, Any]:
        """Its fields as on the regions topic, ready for JSON."""
        maps = {"p_values": self.p_values, "adjusted": self.adjusted}
        return as_dict(self, {"set": self.labels, "includes_unknown": self.includes_unknown, **maps})

    def _status_of(self, label: Any) -> Status:
        """The status of this label's pool. A set can be warming up for one class and miss another."""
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


class SetMachine(ConfidenceMachine[PredictionSet]):
    """The confidence machine for classes. It takes the keywords of `SetCalibrator`."""

    option_names = names_of(SetOptions)

    def __init__(self, **given: Any) -> None:
        options = SetOptions(**given)
        classes = options.classes = () if options.classes is None else tuple(options.classes)
        self._scoring = set_score(options.score)
        check_each(options)
        self.options: SetOptions
        super().__init__(options, PoolSettings(options, AutoLevel, by_label=options.by_label))
        if classes:
            self._check_levels_among(classes)
        if options.sharpen:
            self._sharpeners = Sharpeners(SetSharpener)

    def read(self, prediction: Any) -> Probabilities:
        """A new dict of probabilities. It is a `Closed` if it came as a list or a number."""
        if type(prediction) is dict and are_plain_probabilities(prediction):
            return prediction.copy()
        probabilities = as_probabilities(prediction, tuple(self.options.classes or ()))
        return Closed(probabilities) if is_closed(prediction) else probabilities

    def read_label(self, region: PredictionSet, label: Any) -> Any:
        self._check_label(label, region.prediction, region._closed)
        return label

    def is_closed(self, region: PredictionSet) -> bool:
        return region._closed

    def predict(
        self,
        checked: Probabilities,
        group: Hashable = None,
        time: float | None = None,
        confidence_level: Share | None = None,
        with_p_values: bool = False,
    ) -> PredictionSet:
        """The set for these probabilities. It may keep the dict, and never changes it.

        Raises ValueError if `confidence_level` has a level for a class that a `Closed` prediction lacks.
        """
        options = self.options
        closed = type(checked) is Closed
        probabilities = {**checked} if closed else checked
        if options.classes:
            probabilities = _with_classes(probabilities, options.classes)
        own = self._strata.cached.get(group)
        plain = confidence_level is None and not (with_p_values or self._scoring.randomised)
        if plain and own is not None and (own.pool.size < own.stands_until or own.renew_threshold()):
            # The usual case: the threshold is cached, so there is no draw and no adaptation.
            labels, includes_unknown = self._scoring.up_to(own.bound, probabilities, 1.0)
            return PredictionSet(
                (labels[0],) if len(labels) == 1 else self._listed(labels, probabilities),
                includes_unknown,
                self.level.value,
                own.pool.size,
                "calibrated",
                probabilities,
                1.0,
                closed,
                None,
                None,
                None,
                group,
            )
        settings = self._settings
        override = None if confidence_level is None else settings.for_a_tail(rule.Level(confidence_level))
        if settings.by_label:
            probabilities = self._with_known_classes(probabilities, closed, group)
        scored, inputs = probabilities, None
        if self._sharpeners and (sharpener := self._sharpeners.by_group.get(self._strata.pooled_as(group))):
            scored, inputs = sharpener.sharpen(probabilities, time)
        draw = self.score_draws.draw() if self._scoring.randomised else None
        tau = self.taus.draw() if options.smoothed else 1.0
        try:
            if settings.by_label:
                scores, _ = self._scoring.of_all(scored, draw or 1.0)
                labels, readiness, size, marks, offers = self._judge_by_label(scores, group, override, tau)
                includes_unknown, status = not options.classes, _BY_READINESS[min(readiness, default=0)]
            else:
                bound, admitted, status, size, mark, offered = self._strata.threshold(
                    group, None, override, tau
                )
                highest = bound if admitted else nextafter(bound, -inf)
                labels, includes_unknown = self._scoring.up_to(highest, scored, draw or 1.0)
                marks, readiness, offers = (mark,), (), (offered,) if offered else ()
        except BaseException:  # from a user's score function; a refused event must change nothing
            self.taus.count -= bool(options.smoothed)
            raise
        region = PredictionSet(  # by position, which is much quicker
            self._listed(labels, scored),
            includes_unknown,
            (override or self.level).value,
            size,
            status,
            probabilities,
            tau,
            closed,
            None,
            None,
            None,
            group,
            marks if offers or (self._adapts and not override) else (),
            draw,
            override is not None,
            () if status == "calibrated" else readiness,
            True,
            None,
            scored if self._sharpeners else None,
            inputs,
            offers,
        )
        return self._with_p_values(region) if with_p_values else region

    def update(self, region: PredictionSet, label: Any) -> Judgement:
        if not region._pooled:
            return label in region, region._status_of(label), 0.0, None
        score = self._scoring.of(region.adjusted or region.prediction, label, region._draw or 1.0)
        covered = label in region.labels or (region.includes_unknown and label not in region.prediction)
        if region._marks or self._strata.adapting:
            self._feed_back(region, label, score, 1)
            if self._sharpeners and region._marks:
                sharpener = self._sharpeners.open(self._strata.pooled_as(region.group))
                sharpener.learn(region.prediction, region._inputs, label)
        key = self._strata.add(region.group, label if self._settings.by_label else None, score)
        return covered, region._status_of(label) if region._readiness else region.status, score, key

    def score(self, region: PredictionSet, label: Any) -> float:
        return self._scoring.of(region.adjusted or region.prediction, label, region._draw or 1.0)

    @property
    def draws_at_random(self) -> bool:
        return super().draws_at_random or self._scoring.randomised

    def carried_over(self, region: PredictionSet, group: Hashable, *, may_join: bool) -> PredictionSet:
        draw = self.score_draws.draw() if self._scoring.randomised and not region._draw else region._draw
        if not self._sharpeners:  # these pools have the scores of the model's own probabilities
            region = structs.replace(region, adjusted=None)
        return structs.replace(
            region, group=group, _marks=(), _offers=(), _draw=draw, _one_off=True, _pooled=may_join
        )

    def at_threshold(self, region: PredictionSet, threshold: Any) -> PredictionSet:
        if region._marks:
            region = structs.replace(region, _own=(region.labels, region.includes_unknown))
        if self.by_label:
            return self._at_thresholds(region, threshold)
        labels, includes_unknown = self._scoring.up_to(threshold, region.prediction, 1.0)
        listed, status = self._listed(labels, region.prediction), status_at(threshold, region.status)
        return structs.replace(region, labels=listed, includes_unknown=includes_unknown, status=status)

    def _at_thresholds(self, region: PredictionSet, by_class: Mapping[Any, float]) -> PredictionSet:
        """A class that has no threshold is not ruled out."""
        unlisted = [] if region._closed else [label for label in by_class if label not in region.prediction]
        probabilities = region.prediction | dict.fromkeys(unlisted, 0.0)
        scores, _ = self._scoring.of_all(probabilities, 1.0)
        bounds = {label: by_class.get(label, inf) for label in scores}
        statuses = [status_at(bound, region._status_of(label)) for label, bound in bounds.items()]
        readiness = tuple(map(_BY_READINESS.index, statuses))
        status = _BY_READINESS[min(readiness, default=0)]
        return structs.replace(
            region,
            labels=self._listed([label for label in scores if scores[label] <= bounds[label]], probabilities),
            status=status,
            prediction=probabilities,
            _marks=region._marks and (*region._marks, *[0] * len(unlisted)),
            _readiness=() if status == "calibrated" else readiness,
        )

    def _listed(self, labels: list[Any], probabilities: Probabilities) -> tuple[Any, ...]:
        """The admitted classes, most probable first. With `never_empty`, at least the likeliest of all."""
        if labels:
            labels.sort(key=probabilities.__getitem__, reverse=True)
        elif self.options.never_empty and probabilities:
            return (max(probabilities, key=probabilities.__getitem__),)
        return tuple(labels)

    def _judge_by_label(
        self, scores: dict[Any, float], group: Hashable, override: rule.Level | None, tau: float
    ) -> tuple[list[Any], tuple[int, ...], int, tuple[int, ...], tuple[Offers, ...]]:
        """The classes admitted, each pool's readiness, the least ready one's size, marks and offers."""
        labels, marks, offers, pools = [], [], [], []
        for label, score in scores.items():
            bound, admitted, status, size, mark, offered = self._strata.threshold(group, label, override, tau)
            if score < bound or (score == bound and admitted):
                labels.append(label)
            marks.append(mark)
            offers.append(offered)
            pools.append((_BY_READINESS.index(status), size))
        readiness, size = tuple(ready for ready, _ in pools), min(pools, default=(0, 0))[1]
        return labels, readiness, size, tuple(marks), tuple(offers) if any(offers) else ()

    def _with_known_classes(
        self, probabilities: Probabilities, closed: bool, group: Hashable
    ) -> Probabilities:
        if closed:
            self._check_levels_among(probabilities)
            return probabilities
        # A pool is empty if corrections have taken all its scores, as they do those of a misspelt class.
        with_scores = [label for label, stratum in self._strata.labels(group).items() if stratum.pool.size]
        return _with_classes(probabilities, (*self._settings.label_levels, *with_scores))

    def _check_levels_among(self, classes: Collection[Hashable]) -> None:
        for label in self._settings.label_levels:
            if label not in classes:
                raise ValueError(f"confidence_level names {label!r}, but the classes are {list(classes)}")

    def _with_p_values(self, region: PredictionSet) -> PredictionSet:
        scores, unknown = self._scoring.of_all(region.adjusted or region.prediction, region._draw or 1.0)
        p_values = {label: self.p_value(region, label, score) for label, score in scores.items()}
        # By label, an unknown class has an empty pool, whose p-value says nothing about this prediction.
        other = 0.0 if self.by_label else self.p_value(region, None, unknown)
        *_, second, largest = sorted([other, other, *p_values.values()])
        return structs.replace(region, p_values=p_values, confidence=1 - second, credibility=largest)

    def _score_example(self, prediction: Any, label: Any) -> float:
        probabilities = as_probabilities(prediction, tuple(self.options.classes or ()))
        self._check_label(label, probabilities, is_closed(prediction))
        draw = self.score_draws.draw() if self._scoring.randomised else 1.0
        return self._scoring.of(probabilities, label, draw)

    def _check_label(self, label: Any, probabilities: Probabilities, closed: bool, times: int = 1) -> None:
        check_class(label, probabilities if closed else None)
        if not probabilities.get(label):
            self.unnamed_labels.note(label, probabilities, self.pool_size * self.level.error_rate, times)

    def _feed_back(self, region: PredictionSet, label: Any, score: float, weight: int) -> None:
        labels, includes_unknown = region._own or (region.labels, region.includes_unknown)
        missed = label not in labels and (label in region.prediction or not includes_unknown)
        if not self._settings.by_label:
            self._tell_pool(region, label, score, (missed,), weight)
        elif label in region.prediction:
            self._tell_pool(region, label, score, (missed,), weight, [*region.prediction].index(label))


def _with_classes(probabilities: Probabilities, classes: Iterable[Hashable]) -> Probabilities:
    """The probabilities, with 0 for each of these classes that they do not mention."""
    missing = [*filterfalse(probabilities.__contains__, classes)]
    return probabilities | dict.fromkeys(missing, 0.0) if missing else probabilities
