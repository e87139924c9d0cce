"""The confidence machine: an inductive conformal predictor whose calibration sets (pools) keep growing.

An event is predicted first. Its score joins the pool when its label is known, never before, and is computed
from the prediction that its region was made from.

`read`, `read_label` and `calibrate` check raw values. `predict` and `update` trust theirs, so that a caller
which has checked a value once, such as a decoder, does not pay for it again.
"""

from abc import ABC, abstractmethod
from array import array
from collections.abc import Collection, Hashable, Iterable, Iterator, Mapping, Sequence
from itertools import repeat, zip_longest
from math import inf
from operator import itemgetter
from typing import Any, ClassVar, Generic, NamedTuple, Protocol, TypeVar

import numpy as np
from numpy.typing import NDArray

from stream_cp.conformal import mistakes, rule
from stream_cp.conformal.draws import Draws
from stream_cp.conformal.options import Options, Share
from stream_cp.conformal.pools.adaptation import Offers
from stream_cp.conformal.pools.settings import PoolSettings
from stream_cp.conformal.pools.strata import Status as Status
from stream_cp.conformal.pools.strata import Strata
from stream_cp.conformal.sharpening.base import Sharpeners
from stream_cp.conformal.storage import Key, Saved
from stream_cp.conformal.values import check_group, plain


class Region(Protocol):
    """A set, an interval or an anomaly flag, which holds all that is needed to score its label later."""

    @property
    def confidence_level(self) -> float: ...

    @property
    def status(self) -> Status: ...

    @property
    def prediction(self) -> Any: ...

    @property
    def tau(self) -> float: ...

    @property
    def group(self) -> Hashable: ...

    @property
    def _marks(self) -> tuple[int, ...]: ...

    @property
    def _offers(self) -> tuple[Offers, ...]: ...

    @property
    def _one_off(self) -> bool: ...

    @property
    def _pooled(self) -> bool: ...

    def _status_of(self, label: Any) -> Status: ...

    def __contains__(self, label: Any, /) -> bool: ...


RegionT = TypeVar("RegionT", bound=Region)

# Whether the region covered its label, its status for that label, the label's score, and the key of the pool
# that took the score, if any did. A plain tuple, since one is made for every label.
Judgement = tuple[bool, Status, float, Key | None]


class Judgements(NamedTuple):
    """The same for many labels, as four columns."""

    covered: NDArray[np.bool_]
    statuses: NDArray[Any]
    scores: NDArray[np.float64]
    keys: NDArray[Any]

    @classmethod
    def of(cls, rows: Sequence[Any]) -> "Judgements":
        if not rows:
            return _NO_JUDGEMENTS
        types = enumerate((bool, object, float, object))
        return cls(*(np.fromiter(map(itemgetter(field), rows), dtype, len(rows)) for field, dtype in types))


_NO_JUDGEMENTS = Judgements(np.empty(0, bool), np.empty(0, object), np.empty(0), np.empty(0, object))


def as_dict(region: Any, own: dict[str, Any]) -> dict[str, Any]:
    """A region's `own` fields and those that every region has, in JSON's types, without any that is None."""
    fields = own | {
        name: getattr(region, name) for name in ("group", "confidence_level", "pool_size", "status")
    }
    return {name: plain(value) for name, value in fields.items() if value is not None}


def status_for(region: Region, label: Any) -> Status:
    """The status of the pool that decided on this label. With `by_label` it can be better than the set's."""
    return region._status_of(label)


def status_at(threshold: float, own: Status) -> Status:
    """The status of a region at a threshold that was given, where the pool's would have given `own`."""
    return "warming_up" if threshold == inf else "fallback" if own == "fallback" else "calibrated"


def has_own_level(region: Region) -> bool:
    """Whether its pool did not set its threshold: it had its own `confidence_level`, or was carried over."""
    return region._one_off


def joins_pool(region: Region) -> bool:
    """Whether its label's score will join a pool. Only a region from before a reset can say no."""
    return region._pooled


class ConfidenceMachine(ABC, Generic[RegionT]):
    """Pools of nonconformity scores, and the regions that follow from them.

    A subclass takes the keywords in `option_names`. `level` is the level that its regions state. `taus` and
    `score_draws` are its random streams, which several machines may share.
    """

    option_names: ClassVar[tuple[str, ...]]
    # Whether a correction replaces a score in its pool. If not, `correct_outcome` does all.
    edits_scores: ClassVar[bool] = True
    # What an alarm advises, if not to adapt.
    drift_remedy: ClassVar[str] = ""
    # What counts its regions and labels, if anything does. It must see each, so arrays then go row by row.
    watcher: Any = None
    # None without `sharpen`.
    _sharpeners: Sharpeners[Any] | None = None

    def __init__(self, options: Options, settings: PoolSettings) -> None:
        self.options = options
        self.level, self.tails = settings.stated, settings.tails
        self.taus = Draws(options.seed, "tau")
        self.score_draws = Draws(options.seed, "score")
        self.unnamed_labels = mistakes.UnnamedLabels()
        self._settings = settings
        self._strata = Strata(settings, options.max_groups, options.fallback)
        # Whether every pool adapts, from its first label.
        self._adapts = settings.adapt in ("auto", "aci")

    @property
    def adapt(self) -> str:
        """The option of that name, or what its default comes to."""
        return self._settings.adapt

    @property
    def adapting(self) -> Collection[Key]:
        """The keys of the pools that adapt now. This is no copy."""
        return self._strata.adapting

    @property
    def by_label(self) -> bool:
        return self._settings.by_label

    @property
    def is_sharpened(self) -> bool:
        return self._sharpeners is not None

    @property
    def scores_needed(self) -> int:
        """The size from which a pool is warm: large enough to rule a label out, at the highest level."""
        return self._settings.level.scores_needed

    @property
    def pool_size(self) -> int:
        """The scores held, over all pools."""
        return self._strata.size

    def target(self, label: Hashable, stated: float) -> float:
        """The error rate that a label is promised by a region which states that level."""
        return self._settings.target(label, stated)

    def warm_pools(self) -> set[Key]:
        """The keys of the pools that are warm. This walks them all."""
        return {stratum.key for stratum in self._strata if stratum.is_warm(None)}

    def is_past_group_limit(self, group: Hashable) -> bool:
        """Whether `max_groups` leaves this group without pools of its own."""
        return group is not None and self._strata.pooled_as(group) is None

    def has_room(self, groups: Iterable[Hashable], classes: int) -> bool:
        """Whether so many new classes would all get pools, in each of these groups."""
        return self._strata.has_room(groups, classes)

    def is_warm(self, key: Key) -> bool:
        return self._strata.is_warm(key)

    def warn_if_never_warm(self, confidence_level: Share | None = None) -> None:
        """Warns if no pool can grow large enough for that level, or by default for the machine's highest."""
        settings = self._settings
        level = (
            settings.level if confidence_level is None else settings.for_a_tail(rule.Level(confidence_level))
        )
        name, limit = self._strata.limit
        if limit < level.scores_needed:
            asked = confidence_level or self.options.confidence_level
            mistakes.warn(mistakes.never_warm(name, limit, asked, level.scores_needed))

    @abstractmethod
    def read(self, prediction: Any) -> Any:
        """A raw prediction as `predict` takes it. Raises ValueError if it is invalid."""

    @abstractmethod
    def read_label(self, region: RegionT, label: Any) -> Any:
        """A raw label of that region as `update` takes it. Raises ValueError if it is invalid."""

    def is_closed(self, region: RegionT) -> bool:
        """Whether the region's label must be among the classes of its prediction."""
        return False

    @abstractmethod
    def predict(
        self,
        checked: Any,
        group: Hashable = None,
        time: float | None = None,
        confidence_level: Share | None = None,
    ) -> RegionT:
        """The region from `group`'s pool. A level given here is for this call only, without `adapt`.

        `time` is the event's, in seconds since 1970. Only `sharpen` uses it.
        """

    @abstractmethod
    def update(self, region: RegionT, label: Any) -> Judgement:
        """Adds the score of a checked label to its pool, and tells the pool's controller of the outcome."""

    def correct_outcome(self, region: RegionT, wrong: Any, right: Any) -> None:
        """Tells a pool that adapts of a label's correction. ACI, as published, takes none."""
        if self._strata.adapting and self.adapt != "aci":
            self._feed_back(region, wrong, self.score(region, wrong), -1)
            self._feed_back(region, right, self.score(region, right), 1)

    def _feed_back(self, region: RegionT, label: Any, score: float, weight: int) -> None:
        """Works out whether the pool's own region missed the label, and calls `_tell_pool`."""
        raise NotImplementedError

    def _tell_pool(
        self, region: RegionT, label: Any, score: float, misses: Sequence[bool], weight: int, place: int = 0
    ) -> None:
        """With `by_label`, `place` is that of the label among the prediction's classes."""
        pooled_by, mark = label if self._settings.by_label else None, None
        if region._marks:
            mark = region._marks[place]
        elif not region._one_off:
            mark = self._strata.mark_of_plain(region.group, pooled_by, region._status_of(label))
        if mark is not None:
            offers = region._offers[place : place + self.tails]
            self._strata.feed_back(region.group, pooled_by, mark, offers, score, misses, weight)

    @abstractmethod
    def score(self, region: RegionT, label: Any) -> float:
        """The nonconformity score of a checked label, for the prediction behind `region`."""

    @abstractmethod
    def carried_over(self, region: RegionT, group: Hashable, *, may_join: bool) -> RegionT:
        """The same region, where other pools made it, perhaps under another score.

        `update` judges its label, and tells no controller or error monitor. It adds the score to `group`'s
        pool if the region `may_join`, and holds what this machine's score needs.
        """

    @abstractmethod
    def at_threshold(self, region: RegionT, threshold: Any) -> RegionT:
        """The region that this threshold gives in place of the pool's. An infinite one is a warm-up.

        With two tails it is a pair, and with `by_label` a map of classes. Adaptation is still steered by the
        pool's own region: it could never correct the misses of a threshold that it does not set.
        """

    @property
    def draws_at_random(self) -> bool:
        """Whether a region depends on a random draw, besides its prediction and a threshold."""
        return self.options.smoothed

    def p_value(self, region: RegionT, label: Any, score: float) -> float:
        """The p-value of a label with that score, against the pool as it is now."""
        tails = self.tails
        override = self._settings.for_a_tail(rule.Level(region.confidence_level)) if region._one_off else None
        stratum, _ = self._strata.serving(region.group, label if self.by_label else None, override)
        upper = rule.p_value(stratum.reads(0, override), score, region.tau)
        if tails == 1:
            return upper
        return min(2 * upper, 2 * rule.p_value(stratum.reads(1, override), -score, region.tau), 1.0)

    def calibrate(
        self, predictions: Iterable[Any], labels: Iterable[Any], groups: Iterable[Hashable] | None = None
    ) -> None:
        """Checks raw history and adds its scores. If one example is refused, nothing changes."""
        labels = list(labels)
        groups = [None] * len(labels) if groups is None else list(groups)
        if len(groups) != len(labels):
            raise ValueError(f"groups and labels differ in length: {len(groups)} and {len(labels)}")
        drawn = self.score_draws.count
        try:
            scores = self._score_history(predictions, labels, groups)
        except BaseException:
            self.score_draws.count = drawn
            raise
        keys = zip(groups, labels if self.by_label else repeat(None), strict=False)
        self._strata.extend(zip(keys, scores, strict=True))

    def threshold(self, group: Hashable, label: Hashable, tail: int = 0) -> float:
        """The highest score that the pool serving this group and label admits now, without smoothing."""
        return self._strata.threshold(group, label, None, 1.0, tail)[0]

    def pool_thresholds(self) -> Iterator[tuple[Key, Any, Status, int]]:
        """Each pool's key, threshold, status and size. With no pool there is one that rules nothing out."""
        sizes = {stratum.key: stratum.pool.size for stratum in self._strata}
        for key, size in (sizes or {(None, None): 0}).items():
            above, _, status, *_ = self._strata.threshold(*key, None, 1.0)
            yield key, above if self.tails == 1 else [self.threshold(*key, 1), above], status, size

    def add_scores(self, rows_by_key: Mapping[Key, NDArray[np.intp]], scores: NDArray[np.float64]) -> None:
        """Adds scores in bulk. Each group and label lists its rows, and they come in order of first row."""
        self._strata.extend_rows(rows_by_key, scores)

    def add_labelled(self, keys: Iterable[Key], scores: Iterable[float]) -> int:
        """Adds the scores of plain pools' regions in turn, until a pool adapts. Returns how many it took."""
        add, adapting, taken = self._strata.add, self._strata.adapting, 0
        for (group, label), score in zip(keys, scores, strict=False):
            if adapting:
                break
            add(group, label, score)
            taken += 1
        return taken

    def save(self) -> Saved:
        """The whole state."""
        return self._with_notes(self._strata.save(), whole=True)

    def save_changes(self) -> Saved:
        """What is new since the last call. The first call only starts the journal."""
        return self._with_notes(self._strata.save_changes(), whole=False)

    def restore(self, saved: Saved) -> None:
        """Loads a whole save into a new machine, or changes into the state that they followed."""
        self._strata.restore(saved)
        self.taus.count = saved.notes.get("draws", self.taus.count)
        self.score_draws.count = saved.notes.get("score_draws", self.score_draws.count)
        if self._sharpeners:
            self._sharpeners.restore(saved.notes.get("sharpen", {}))

    def _with_notes(self, saved: Saved, *, whole: bool) -> Saved:
        if self._sharpeners:
            saved.notes["sharpen"] = self._sharpeners.save(whole=whole)
        saved.notes["draws"] = self.taus.count
        if self.score_draws.count:
            saved.notes["score_draws"] = self.score_draws.count
        return saved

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

    def _score_example(self, prediction: Any, label: Any) -> float:
        """For `calibrate`: checks a raw prediction and label, and scores them."""
        raise NotImplementedError
