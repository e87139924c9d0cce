"""What sets and intervals share: the semi-batch Inductive Confidence Machine.

An event is predicted first. Its score joins the pool when its label is known, never before, and is computed
from the prediction that its region was made from.
"""

from abc import ABC, abstractmethod
from array import array
from collections.abc import Callable, Hashable, Iterable, Mapping
from fractions import Fraction
from functools import partial
from itertools import repeat, zip_longest
from typing import Any, Generic, Protocol, TypeVar

from stream_cp.conformal import rule
from stream_cp.conformal.adaptation import MakeTuner, tuner_for
from stream_cp.conformal.draws import Draws
from stream_cp.conformal.pac import Pac, PacLevel
from stream_cp.conformal.retention import Growing, Retention, Window
from stream_cp.conformal.storage import Saved
from stream_cp.conformal.strata import Plan, Strata
from stream_cp.conformal.strata import Status as Status
from stream_cp.conformal.values import as_share, check_count, check_group

FREEZE_AFTER = 10_000_000
MAX_GROUPS = 1_000
AUTO_WINDOW = 1_000


class Region(Protocol):
    @property
    def confidence_level(self) -> float: ...

    @property
    def status(self) -> Status: ...

    @property
    def tau(self) -> float: ...

    @property
    def group(self) -> Hashable: ...

    @property
    def _one_off(self) -> bool: ...

    def _status_of(self, label: Any) -> Status: ...

    def __contains__(self, label: Any, /) -> bool: ...


RegionT = TypeVar("RegionT", bound=Region)


class Calibrator(ABC, Generic[RegionT]):
    by_label = False

    def __init__(
        self,
        confidence_level: float | Fraction | Mapping[Any, float | Fraction],
        *,
        smoothed: bool,
        seed: int,
        freeze_after: int,
        pac_risk: float | Fraction | None,
        window_size: int | None,
        adapt: str,
        step: float | None,
        fallback: bool,
        max_groups: int,
        auto: MakeTuner,
        tails: int = 1,
    ) -> None:
        self.confidence_level = confidence_level
        self.smoothed = smoothed
        self.seed = seed
        self.freeze_after = freeze_after
        self.pac_risk = pac_risk
        self.window_size = window_size
        self.adapt = adapt
        self.step = step
        self.fallback = fallback
        self.max_groups = max_groups
        check_count(max_groups, "max_groups")
        check_count(freeze_after, "freeze_after")
        tuner = tuner_for(adapt, step, auto)
        self._tails, self._risk = tails, self._read_risk()
        table, levels = self._read_levels(confidence_level)
        # A region states the lowest level, which holds for any label. An unlisted label gets the highest.
        self._level, strictest = levels[0], self._for_a_tail(levels[-1])
        table = {label: self._for_a_tail(level) for label, level in table.items()}
        steady = adapt == "off" and tails == 1 and not (smoothed or window_size or self._risk)
        retention = self._retention(strictest)
        plan = Plan(strictest, table, tails, retention, adapt, Pac if self._risk else tuner, steady)
        self._strata = Strata(plan, max_groups, fallback)
        self._adapts = adapt != "off"
        self._taus = Draws(seed, "tau")
        self._score_draws = Draws(seed, "score")

    @property
    def pool_size(self) -> int:
        """The scores held, over all pools. A region tells the size of the one that it came from."""
        return sum(stratum.pool.size for stratum in self._strata)

    def calibrate(
        self, predictions: Iterable[Any], labels: Iterable[Any], *, groups: Iterable[Hashable] | None = None
    ) -> None:
        """Add labelled history that the model was not trained on. One bad example, and nothing is added."""
        labels = list(labels)
        homes = [None] * len(labels) if groups is None else list(groups)
        if len(homes) != len(labels):
            raise ValueError(f"groups and labels differ in length: {len(homes)} and {len(labels)}")
        drawn = self._score_draws.count
        try:
            scores = self._score_history(predictions, labels, homes)
        except BaseException:
            self._score_draws.count = drawn
            raise
        keys = zip(homes, labels if self.by_label else repeat(None), strict=False)
        self._strata.extend(zip(keys, scores, strict=True))

    @abstractmethod
    def update(self, region: RegionT, label: Any) -> bool: ...

    def p_value(self, region: RegionT, label: Any) -> float:
        """The p-value of a label for the prediction behind `region`, against the pool as it is now."""
        return self._p_value(region, label, self._score(region, label))

    def _p_value(self, region: RegionT, label: Any, score: float) -> float:
        tails = self._tails
        one_off = self._for_a_tail(rule.Level(region.confidence_level)) if region._one_off else None
        stratum, _ = self._strata.serving(region.group, label if self.by_label else None, one_off)
        views = zip(stratum.tuners, (score, -score), strict=False)
        return min(tails * min(rule.p_value(tuner.pool, each, region.tau) for tuner, each in views), 1.0)

    def _target(self, label: Hashable, confidence_level: float) -> float:
        """The error rate that a label is promised by a region which states that level."""
        plan = self._strata.plan
        return plan.level_of(label).error_rate if plan.label_levels else 1 - confidence_level

    def _read_levels(self, given: Any) -> tuple[dict[Hashable, rule.Level], list[rule.Level]]:
        if not isinstance(given, Mapping):
            return {}, [rule.Level(given)]
        if not self.by_label or not given:
            raise ValueError("a confidence_level for each label needs by_label=True, and at least one label")
        table = {label: rule.Level(level) for label, level in given.items()}
        return table, sorted(table.values(), key=lambda level: level.value)

    def _read_risk(self) -> Fraction | None:
        if self.pac_risk is None:
            return None
        risk = as_share(self.pac_risk, "pac_risk")
        if self.window_size is not None or self.adapt != "off":
            mover = "window_size" if self.adapt == "off" else "adapt"
            raise ValueError(f"pac_risk speaks for one fixed threshold, and {mover} moves it: choose one")
        if self.smoothed:
            raise ValueError("pac_risk needs ties admitted, and smoothed breaks them at random: choose one")
        if self.freeze_after == FREEZE_AFTER:
            raise ValueError("pac_risk needs freeze_after: the number of scores at which a pool is fixed")
        return risk

    def _for_a_tail(self, level: rule.Level) -> rule.Level:
        """Tails share the risk as they share the misses, so that the promise holds for both at once."""
        level = level.per_tail(self._tails)
        return PacLevel(level, self._risk / self._tails, self.freeze_after) if self._risk else level

    def _retention(self, level: rule.Level) -> Callable[[], Retention]:
        if self._risk and self.freeze_after < level.scores_needed:
            raise ValueError(
                f"freeze_after is {self.freeze_after}, but this level needs {level.scores_needed} scores"
                f" at a pac_risk of {self.pac_risk}"
            )
        size = self.window_size
        if size is None and self.adapt == "auto":
            size = max(AUTO_WINDOW, 10 * level.scores_needed)
        if size is None:
            return partial(Growing, self.freeze_after)
        check_count(size, "window_size")
        if self.freeze_after != FREEZE_AFTER:
            mover = "window_size" if self.window_size else "adapt='auto'"
            raise ValueError(f"freeze_after stops the pool and {mover} keeps it moving: choose one")
        if size < level.scores_needed:
            raise ValueError(f"window_size is {size}, but this level needs {level.scores_needed} scores")
        return partial(Window, size)

    def _score_history(
        self, predictions: Iterable[Any], labels: list[Any], groups: list[Any]
    ) -> "array[float]":
        scores, absent = array("d"), object()
        for index, (prediction, label) in enumerate(zip_longest(predictions, labels, fillvalue=absent)):
            if prediction is absent or label is absent:
                raise ValueError(f"predictions and labels differ in length: one ends after {index}")
            try:
                check_group(groups[index])
                scores.append(self._score_example(prediction, label))
            except ValueError as error:
                raise ValueError(f"example {index}: {error}") from None
        return scores

    # For the layers above, which store state. Users pickle a calibrator instead.

    def _save(self) -> Saved:
        return self._with_draws(self._strata.save())

    def _save_changes(self) -> Saved:
        """What is new since the last call. The first call only starts the journal."""
        return self._with_draws(self._strata.save_changes())

    def _restore(self, saved: Saved) -> None:
        """A whole save into a new calibrator, or changes into the state that they followed."""
        self._strata.restore(saved)
        self._taus.count = saved.notes.get("draws", self._taus.count)
        self._score_draws.count = saved.notes.get("score_draws", self._score_draws.count)

    def _stored_scores(self) -> int:
        return self.pool_size

    def _with_draws(self, saved: Saved) -> Saved:
        saved.notes["draws"] = self._taus.count
        if self._score_draws.count:
            saved.notes["score_draws"] = self._score_draws.count
        return saved

    @abstractmethod
    def _score(self, region: RegionT, label: Any) -> float: ...

    @abstractmethod
    def _score_example(self, prediction: Any, label: Any) -> float: ...
