"""What sets and intervals share: the semi-batch Inductive Confidence Machine.

An event is predicted first. Its score joins the pool when its label is known, never before, and is computed
from the prediction that its region was made from.
"""

from abc import ABC, abstractmethod
from array import array
from collections.abc import Hashable, Iterable
from itertools import repeat, zip_longest
from typing import Any, Generic, Protocol, TypeVar

from stream_cp.conformal import rule
from stream_cp.conformal.draws import Draws
from stream_cp.conformal.options import Options, Plan
from stream_cp.conformal.storage import Saved
from stream_cp.conformal.strata import Status as Status
from stream_cp.conformal.strata import Strata
from stream_cp.conformal.values import check_group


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


class Calibrator(Options, ABC, Generic[RegionT]):
    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        self._strata = Strata(plan, self.max_groups, self.fallback)
        self._level, self._tails, self._adapts = plan.stated, plan.tails, self.adapt != "off"
        self._taus = Draws(self.seed, "tau")
        self._score_draws = Draws(self.seed, "score")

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
        keys = zip(homes, labels if self._plan.by_label else repeat(None), strict=False)
        self._strata.extend(zip(keys, scores, strict=True))

    @abstractmethod
    def update(self, region: RegionT, label: Any) -> bool: ...

    def p_value(self, region: RegionT, label: Any) -> float:
        """The p-value of a label for the prediction behind `region`, against the pool as it is now."""
        return self._p_value(region, label, self._score(region, label))

    def _p_value(self, region: RegionT, label: Any, score: float) -> float:
        tails = self._tails
        one_off = self._plan.for_a_tail(rule.Level(region.confidence_level)) if region._one_off else None
        stratum, _ = self._strata.serving(region.group, label if self._plan.by_label else None, one_off)
        views = zip(stratum.tuners, (score, -score), strict=False)
        return min(tails * min(rule.p_value(tuner.pool, each, region.tau) for tuner, each in views), 1.0)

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

    def _with_draws(self, saved: Saved) -> Saved:
        saved.notes["draws"] = self._taus.count
        if self._score_draws.count:
            saved.notes["score_draws"] = self._score_draws.count
        return saved

    @abstractmethod
    def _score(self, region: RegionT, label: Any) -> float: ...

    @abstractmethod
    def _score_example(self, prediction: Any, label: Any) -> float: ...
