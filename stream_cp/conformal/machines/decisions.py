"""Decisions: act on a classifier's best guess, or defer to a person.

An event's doubt is one minus its highest probability. It is acted on if that is under the limit of every
gate that applies (pools/gates.py): its group's or, with `by_label`, its guess's, and those of `recall`.
"""

from collections.abc import Hashable, Iterable, Iterator, Mapping
from functools import partial
from itertools import repeat
from math import inf, nextafter
from typing import Any

from msgspec import Struct, structs

from stream_cp.conformal.dense import Dense
from stream_cp.conformal.machines.base import ConfidenceMachine, Judgement, Status, as_dict
from stream_cp.conformal.options import DecisionOptions, Share, check_each, names_of
from stream_cp.conformal.pools.gates import STEPS, CertifiedGate, Gate, Recall, observation
from stream_cp.conformal.pools.pool import Counted
from stream_cp.conformal.pools.retention import Growing, Window
from stream_cp.conformal.pools.settings import PoolSettings, read_levels
from stream_cp.conformal.pools.stratum import Stratum
from stream_cp.conformal.rule import Level
from stream_cp.conformal.storage import Key
from stream_cp.conformal.values import (
    Closed,
    are_plain_probabilities,
    as_probabilities,
    check_class,
    check_group,
    is_closed,
)

# By default a window has the labels in which so many losses are allowed, if all were audited.
_LOSSES_IN_A_WINDOW, _LONGEST_WINDOW, _MOST_CERTIFYING = 200, 200_000, 1_000_000
# A pool of recall has the label (_RECALL, its class).
_RECALL = "recall"
_NO_LIMIT = STEPS + 1
_CALIBRATED: Status = "calibrated"


class Decision(Struct, frozen=True, array_like=True):
    """The class to act on, or None to defer. With `review`, the event must be labelled.

    Every deferred event is reviewed, and of the rest a share `audit_fraction`.
    """

    # Stored state holds these by position: a new field goes last, with a default.
    decision: Any
    review: bool
    confidence_level: float
    pool_size: int
    status: Status
    prediction: dict[Any, float]
    group: Any
    _guess: Any
    _doubt: float
    _closed: bool  # as in a set
    _audit: float  # the chance of a review, if it is acted on
    _drawn: bool  # whether a draw at that chance came up
    _marks: tuple[int, ...]  # the label counts of its own pool and of those of recall, then
    _one_off: bool = False  # it was carried over from other pools
    _pooled: bool = True

    def to_dict(self) -> dict[str, Any]:
        """Its fields as on the regions topic, ready for JSON."""
        return {"decision": None} | as_dict(self, {"decision": self.decision, "review": self.review})

    def _status_of(self, label: Any) -> Any:
        return "deferred" if self.decision is None and self.status != "warming_up" else self.status

    def __contains__(self, label: Any) -> bool:
        return bool(self.decision is None or self.decision == label)

    def __repr__(self) -> str:
        what = "deferred" if self.decision is None else repr(self.decision) + ", to review" * self.review
        return f"<Decision {what}, at {self.confidence_level}, {self.status}>"


class _Settings(PoolSettings):
    """Those of pools whose controllers are gates."""

    def __init__(self, options: DecisionOptions) -> None:
        self.tails, self.by_label, self.caches_threshold = 1, options.by_label, not options.recall
        self.label_levels, levels = read_levels(options.confidence_level, options.by_label)
        self.stated, self.level = levels[0], levels[-1]
        self.of_recall = {(_RECALL, name): Recall(level) for name, level in (options.recall or {}).items()}
        audit, size = float(options.audit_fraction), options.window_size
        if options.pac_risk is None:
            self.adapt, self.controller = "long_run", partial(Gate, audit=audit)
            rate = min(each.error_rate for each in (self.level, *self.of_recall.values()))
            if size and size < (needed := round(1 / rate / audit)):
                raise ValueError(
                    f"window_size is {size}, but these settings need {needed}: raise window_size"
                )
            size = size or min(round(_LOSSES_IN_A_WINDOW / rate / audit), _LONGEST_WINDOW)
            self.retention = lambda: Window(size, Counted())
        elif size:
            raise ValueError("pac_risk certifies from all labels, and window_size forgets some: choose one")
        else:
            self.adapt, self.retention = "certified", partial(Growing, _MOST_CERTIFYING)
            self.controller = partial(CertifiedGate, audit=audit, risk=float(options.pac_risk))

    def level_of(self, label: Hashable) -> Level:
        return self.of_recall.get(label) or super().level_of(label)  # type: ignore[call-overload]


class DecisionMachine(ConfidenceMachine[Any]):
    """The machine for decisions. It takes the keywords of `DecisionCalibrator`."""

    option_names = names_of(DecisionOptions)
    edits_scores = False
    drift_remedy = "retrain the model"

    def __init__(self, **given: Any) -> None:
        options = DecisionOptions(**given)
        options.classes = () if options.classes is None else tuple(options.classes)
        check_each(options)
        self.options: DecisionOptions
        super().__init__(options, settings := _Settings(options))
        self._of_recall, self._audit = settings.of_recall, float(options.audit_fraction)
        self._named = [*settings.label_levels, *(options.recall or ())]
        if options.classes:
            self._check_named_among(options.classes)

    def read(self, prediction: Any) -> Mapping[Any, float]:
        if type(prediction) is dict and are_plain_probabilities(prediction):
            return prediction.copy()
        probabilities = as_probabilities(prediction, tuple(self.options.classes or ()))
        return Closed(probabilities) if is_closed(prediction) else probabilities

    def read_label(self, region: Decision, label: Any) -> Any:
        check_class(label, region.prediction if region._closed else None)
        return label

    def is_closed(self, region: Decision) -> bool:
        return region._closed

    def predict(
        self,
        checked: Any,
        group: Hashable = None,
        time: float | None = None,
        confidence_level: Share | None = None,
    ) -> Decision:
        """A prediction that names no class, as from an untrained model, is deferred."""
        if closed := type(checked) is Closed:
            checked = {**checked}
            self._check_named_among(checked)
        guess, top = _likeliest(checked)
        doubt, audit, level = 1 - top, self._audit, self.level
        own: Any = self._strata.cached.get(group)
        if own and own.seen < (gate := own.controllers[0]).due and own.pool.size >= level.scores_needed:
            # The usual case: one gate applies, and it is warm and up to date.
            limit, status, size = 0 if gate.account.is_stopped else gate.limit, _CALIBRATED, own.pool.size
            marks: tuple[int, ...] = (own.seen,)
        else:
            label = guess if self._settings.by_label else None
            limit, status, size, marks = self._limit(group, label)
            level = self._settings.level_of(label) if self._settings.label_levels else level
        decision = guess if doubt * STEPS < limit else None
        drawn = audit == 1 or self.taus.draw() <= audit
        review = drawn or decision is None
        return Decision(
            decision,
            review,
            level.value,
            size,
            status,
            checked,
            group,
            guess,
            doubt,
            closed,
            audit,
            drawn,
            marks,
        )

    def update(self, region: Decision, label: Any) -> Judgement:
        """The score is for the drift monitor. That gets only a sample which is blind to the threshold."""
        key = self._observe(region, label, 1) if region._pooled else None
        is_right = label == region._guess
        score = region._doubt if is_right else 2 - region._doubt
        if region.decision is None:
            return True, region._status_of(label), score, key if region._drawn else None
        return is_right, region.status, score, key

    def correct_outcome(self, region: Decision, wrong: Any, right: Any) -> None:
        self._observe(region, wrong, -1)
        self._observe(region, right, 1)

    def score(self, region: Decision, label: Any) -> float:
        return region._doubt if label == region._guess else 2 - region._doubt

    def carried_over(self, region: Decision, group: Hashable, *, may_join: bool) -> Decision:
        return structs.replace(region, group=group, _marks=(), _one_off=True, _pooled=may_join)

    def at_threshold(self, region: Decision, threshold: Any) -> Decision:
        """With no threshold, which is an infinite one, it is deferred."""
        highest = threshold.get(region._guess, inf) if self.by_label else threshold
        decision = region._guess if region._doubt <= highest < inf else None
        return structs.replace(
            region, decision=decision, status=region.status if decision is None else "calibrated"
        )

    def pool_thresholds(self) -> Iterator[tuple[Key, Any, Status, int]]:
        """The highest doubt that is acted on. It allows for the promises of recall."""
        keys = [
            each.key
            for each in self._strata
            if not isinstance(each.key[1], tuple) or each.key[1][:1] != (_RECALL,)
        ]
        for key in keys or [(None, None)]:
            limit, status, size, _ = self._limit(*key)
            yield key, nextafter(limit / STEPS, 0) if limit else -inf, status, size

    def calibrate(
        self, predictions: Iterable[Any], labels: Iterable[Any], groups: Iterable[Hashable] | None = None
    ) -> None:
        """Adds history, all of which was labelled. If one example is refused, nothing changes."""
        examples: list[tuple[Key, float]] = []
        for index, (prediction, label, group) in enumerate(_zipped(predictions, labels, groups)):
            try:
                check_group(group)
                checked = self.read(prediction)
                check_class(label, checked if type(checked) is Closed else None)
            except ValueError as error:
                raise ValueError(f"example {index}: {error}") from None
            guess, top = _likeliest(checked)
            pools = [guess if self.by_label else None, *self._of_recall.keys() & {(_RECALL, label)}]
            examples += [((group, each), observation(1 - top, guess != label, 1, 1)) for each in pools]
        self._strata.extend(examples)

    def _limit(self, group: Hashable, label: Hashable) -> tuple[int, Status, int, tuple[int, ...]]:
        """The limit for a group and, with `by_label`, a guess. Then the status, size and marks."""
        strata, cap, marks, is_warm = self._strata, _NO_LIMIT, [], True
        for of_recall in self._of_recall:
            marks.append(stratum.seen if (stratum := strata.find(group, of_recall)) else 0)
            if of_recall[1] != label:
                is_warm = is_warm and stratum is not None and stratum.is_warm(None)
                cap = _gate_of(stratum).limit_within(cap) if stratum else 0
        if (own := strata.find(group, label)) is None:
            return 0, "warming_up", 0, (0, *marks)
        if not (is_warm and own.is_warm(None)):
            return 0, "warming_up", own.pool.size, (own.seen, *marks)
        status: Status = "calibrated" if own.key[0] == group else "fallback"
        return _gate_of(own).limit_within(cap), status, own.pool.size, (own.seen, *marks)

    def _observe(self, region: Decision, label: Any, sign: int) -> Key | None:
        """Tells the gates that decided on the event, and adds it to their pools."""
        strata, group, marks = self._strata, region.group, region._marks
        acted, is_loss = region.decision is not None, label != region._guess
        chance = region._audit if acted else 1.0
        score = observation(region._doubt, is_loss, chance, sign)
        if self._of_recall and (of_recall := (_RECALL, label)) in self._of_recall:
            mark = marks[1 + [*self._of_recall].index(of_recall) :][:1]
            if (stratum := strata.find(group, of_recall)) and (gate := _gate_of(stratum)) and mark:
                gate.take(acted, is_loss, sign / chance, stratum.seen - mark[0])
            strata.add(group, of_recall, score)
        pooled_by = region._guess if self._settings.by_label else None
        own: Any = strata.cached.get(group) or strata.find(group, pooled_by)
        if own:
            if own.seen >= (gate := own.controllers[0]).due:
                _gate_of(own)
            if marks:
                gate.take(acted, is_loss, sign / chance, own.seen - marks[0])
        return strata.add(group, pooled_by, score)

    def _check_named_among(self, classes: Any) -> None:
        for name in self._named:
            if name not in classes:
                raise ValueError(f"a level is set for {name!r}, but the classes are {list(classes)}")


def _gate_of(stratum: Stratum) -> Gate:
    """Its gate, brought up to date. All uses do that first, so it does not matter which one comes first."""
    gate: Gate = stratum.controllers[0]  # type: ignore[assignment]
    if stratum.seen >= gate.due:
        gate.refresh(stratum.kept.save(), stratum.seen)
    return gate


def _likeliest(probabilities: Any) -> tuple[Any, float]:
    if type(probabilities) is Dense:
        return probabilities.classes[at := int(probabilities.row.argmax())], probabilities.row.item(at)
    guess, top = None, 0.0
    for name, probability in probabilities.items():  # which is quicker than `max` with a key
        if probability > top:
            guess, top = name, probability
    return guess, top


def _zipped(
    predictions: Iterable[Any], labels: Iterable[Any], groups: Iterable[Hashable] | None
) -> Iterator[Any]:
    columns = [[*each] for each in (predictions, labels, *[groups] * (groups is not None))]  # type: ignore[misc]
    if len({*map(len, columns)}) > 1:
        raise ValueError(f"predictions, labels and groups differ in length: {[*map(len, columns)]}")
    return zip(*columns, *[repeat(None)] * (groups is None), strict=False)
