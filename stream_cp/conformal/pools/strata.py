"""A confidence machine's pools, one for each group and label kept apart, and which one serves an event.

Each pool is calibrated on its own, so the guarantee holds within each (Mondrian prediction: Vovk,
Gammerman and Shafer, Algorithmic Learning in a Random World, chapter 4). The pool of group None is the shared
one. It takes events without a group, groups beyond the cap and, with `fallback`, a copy of every other score.

Only a label makes a pool. Predicting changes nothing that is stored.
"""

from array import array
from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from math import inf
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from stream_cp.conformal import rule
from stream_cp.conformal.pools.adaptation import Offers
from stream_cp.conformal.pools.pool import Scores
from stream_cp.conformal.pools.retention import Window
from stream_cp.conformal.pools.settings import PoolSettings
from stream_cp.conformal.pools.stratum import Stratum
from stream_cp.conformal.storage import IN_ORDER, MONITORED, RECENT, Key, Saved, key_of, name_of, no_scores

Status = Literal["warming_up", "fallback", "calibrated"]

# For each group. A class beyond these gets no pool, and so is never ruled out.
MAX_LABELS = 10_000

_NO_POOLS: dict[Hashable, Stratum] = {}


class Strata:
    """All pools of one confidence machine, by group and label. `size` is the number of scores that they hold.

    An `override` is a level that one prediction asked for in place of the pool's own.
    """

    def __init__(self, settings: PoolSettings, max_groups: int, fallback: bool) -> None:
        self._settings = settings
        self._max_groups = max_groups
        self._fallback = fallback
        self._groups: dict[Hashable, dict[Hashable, Stratum]] = {None: {}}
        self._empty = Stratum((None, None), settings)  # stands in for a pool that has had no label
        self.size = 0
        # Each group's pool, if a group has just one and its threshold can be cached. Otherwise empty.
        self.cached: dict[Hashable, Stratum] = {}
        # The keys of the pools that adapt.
        self.adapting: set[Key] = set()
        # The scores added since the last `save_changes`, or None until its first call, and those of `recent`.
        self._journal: dict[Stratum, array[float]] | None = None
        self._recent_journal: dict[Stratum, array[float]] = defaultdict(no_scores)

    def __iter__(self) -> Iterator[Stratum]:
        for strata in self._groups.values():
            yield from strata.values()

    @property
    def limit(self) -> tuple[str, int]:
        """The option that limits each pool's size, and its value."""
        return self._empty.kept.limit

    def pooled_as(self, group: Hashable) -> Hashable:
        """The group whose pools take this one's scores: itself, or None once the cap is reached."""
        return group if group in self._groups or len(self._groups) <= self._max_groups else None

    def find(self, group: Hashable, label: Hashable) -> Stratum | None:
        return (self._groups.get(group) or self.labels(group)).get(label)

    def labels(self, group: Hashable) -> Mapping[Hashable, Stratum]:
        return self._groups.get(self.pooled_as(group), _NO_POOLS)

    def has_room(self, groups: Iterable[Hashable], labels: int) -> bool:
        """Whether each of these groups could take so many new classes within `MAX_LABELS`."""
        return all(len(self.labels(group)) + labels <= MAX_LABELS for group in groups)

    def is_warm(self, key: Key) -> bool:
        return self._groups.get(key[0], _NO_POOLS).get(key[1], self._empty).is_warm(None)

    def serving(
        self, group: Hashable, label: Hashable, override: rule.Level | None
    ) -> tuple[Stratum, Status]:
        """The pool that decides for this group and label, and the status that its region gets."""
        own = self._groups.get(group, _NO_POOLS).get(label, self._empty)
        if own.is_warm(override):
            return own, "calibrated"
        shared, over_cap = self._groups[None].get(label, self._empty), self.pooled_as(group) is None
        if (self._fallback or over_cap) and shared.is_warm(override):
            return shared, "fallback"
        return shared if over_cap else own, "warming_up"

    def threshold(
        self, group: Hashable, label: Hashable, override: rule.Level | None, tau: float, tail: int = 0
    ) -> tuple[float, bool, Status, int, int, Offers]:
        """The threshold, whether an equal score is inside, the status, the pool's size, a mark, and offers.

        The mark is the number of labels that the pool has seen. A region keeps it, so that `feed_back` can
        work out its label's delay. Its bits are inverted if the shared pool stood in for the group's own.
        """
        try:
            own = self._groups[group][label]
        except KeyError:
            own = self._empty
        if override is None and (
            own.pool.size < own.stands_until or (self._settings.caches_threshold and own.renew_threshold())
        ):
            return own.bound, True, "calibrated", own.pool.size, own.seen, ()
        stratum, status = self.serving(group, label, override)
        offers: Offers = ()
        if status == "warming_up":
            bound, admitted = inf, True
        elif override:
            pool = stratum.reads(tail, override)
            bound, admitted = rule.threshold(pool, override.for_pool(pool.size), tau)
        else:
            bound, admitted, offers = stratum.controllers[tail].threshold(tau)
        mark = ~stratum.seen if status == "fallback" else stratum.seen
        return bound, admitted, status, stratum.pool.size, mark, offers

    def mark_of_plain(self, group: Hashable, label: Hashable, status: Status) -> int | None:
        """A mark for a region that a plain pool made, or None unless that pool has begun to adapt since.

        The region is at least as old as that, which is all that is known of its label's delay.
        """
        stratum = self.find(None if status == "fallback" else group, label)
        if stratum is None or not stratum.is_auto or status == "warming_up":
            return None
        return ~stratum.since if status == "fallback" else stratum.since

    def feed_back(
        self,
        group: Hashable,
        label: Hashable,
        mark: int,
        offers: Sequence[Offers],
        score: float,
        misses: Sequence[bool],
        weight: int,
    ) -> None:
        """Tell the pool that set a region how each of its tails fared. `Fixed.learn` has the `weight`."""
        group, seen = (None, ~mark) if mark < 0 else (group, mark)
        stratum = self.find(group, label)
        if stratum is None:
            return
        was_warm = seen >= stratum.level.scores_needed <= stratum.pool.size
        for tail, controller in enumerate(stratum.controllers):
            if was_warm:
                controller.learn(
                    misses[tail], -score if tail else score, offers[tail] if offers else (), weight
                )
            if weight > 0:
                controller.note_delay(stratum.seen - seen if stratum.seen > seen else 0, misses[tail])
        if self._journal is not None:
            self.note(stratum)

    def add(self, group: Hashable, label: Hashable, score: float) -> Key | None:
        """Returns the key of the pool that the score belongs to, or None for a class past `MAX_LABELS`."""
        try:
            stratum = self._groups[group][label]
        except KeyError:
            if (opened := self._pool_for(group, label)) is None:
                return None
            stratum = opened
        pool, journal = stratum.pool, self._journal
        if score > stratum.bound or pool.size >= stratum.stands_until:  # else it is within a cached threshold
            if stratum.shortfalls and stratum.falls_short_with(score, self._settings.caches_threshold):
                self.adapt_on_evidence(stratum)
            if stratum.recent:
                stratum.recent.add(score)
                if journal is not None:
                    self._recent_journal[stratum].append(score)
            if score > stratum.bound:
                stratum.stands_until = 0
        if pool.size < stratum.appends_until:
            pool.add(score)
            self.size += 1
            if journal is not None:
                journal[stratum].append(score)
        elif type(window := stratum.kept) is Window:
            self.size += window.add(score)
            if journal is not None:
                journal[stratum].append(score)
        elif journal is not None:  # a frozen pool takes no score, but its count of labels changes
            self.note(stratum)
        stratum.seen += 1
        if self._fallback and stratum.key[0] is not None:
            self.add(None, label, score)
        return stratum.key

    def adapt_on_evidence(self, stratum: Stratum) -> None:
        """Makes a pool that falls short adapt from now on."""
        # A pool that stands in for others has tried their scores too, but served few of their regions.
        is_stand_in = self._fallback and stratum.key[0] is None and len(self._groups) > 1
        self._start_adapting(stratum, repays=not is_stand_in)
        self.note(stratum, (), stratum.recent.fill_from(stratum.pool) if stratum.recent else ())

    def extend(self, examples: Iterable[tuple[Key, float]]) -> None:
        """As `add` for each in turn, but with one sort for each pool.

        Unlike `add`, it gives the shared pool a copy even of a score whose class is past `MAX_LABELS`.
        """
        batches: dict[Stratum | None, array[float]] = {}
        for (group, label), score in examples:
            for target in self.receivers(group):
                batches.setdefault(self._pool_for(target, label), array("d")).append(score)
        self._extend_pools(batches)

    def extend_rows(self, rows_by_key: Mapping[Key, NDArray[np.intp]], scores: NDArray[np.float64]) -> None:
        """As `extend`, given the rows of `scores` that each key has."""
        parts: dict[Stratum | None, list[NDArray[np.intp]]] = {}
        for (group, label), rows in rows_by_key.items():
            for target in self.receivers(group):
                parts.setdefault(self._pool_for(target, label), []).append(rows)
        self._extend_pools(
            {stratum: scores[np.sort(np.concatenate(rows))] for stratum, rows in parts.items()}
        )

    def receivers(self, group: Hashable) -> tuple[Hashable, ...]:
        """The groups that a score of this one is added under."""
        return (group, None) if self._fallback and self.pooled_as(group) is not None else (group,)

    def _extend_pools(self, batches: Mapping[Stratum | None, Scores]) -> None:
        for stratum, scores in batches.items():
            if stratum:
                before = stratum.pool.size
                self.note(
                    stratum,
                    stratum.kept.extend(scores),
                    stratum.recent.extend(scores) if stratum.recent else (),
                )
                self._count_bulk(stratum, before, len(scores))

    def remove(self, keys: Iterable[Key]) -> None:
        """Drops these pools. A delta does not record that, so take a snapshot."""
        for group, label in keys:
            self.size -= self._groups[group].pop(label).pool.size
            self.cached.pop(group, None)
            self.adapting.discard((group, label))
            if group is not None and not self._groups[group]:
                del self._groups[group]

    def save(self) -> Saved:
        recent = {stratum: stratum.recent.save() for stratum in self if stratum.recent}
        return self._saved({stratum: stratum.kept.save() for stratum in self}, recent)

    def save_changes(self) -> Saved:
        journal, self._journal = self._journal, defaultdict(no_scores)
        recent, self._recent_journal = self._recent_journal, defaultdict(no_scores)
        return self._saved(journal or {}, recent)

    def restore(self, saved: Saved) -> None:
        """Notes are filed under the kind of controller, so that another kind starts afresh."""
        adapt, notes = self._settings.adapt, saved.notes
        controlled = notes.get("auto" if adapt == "on_drift" else adapt, {})
        if adapt == "on_drift":
            for name in controlled:
                if not (stratum := self.open(key_of(name))).is_auto:
                    self._start_adapting(stratum, repays=False)
        for name, scores in saved.scores.items():
            if name.startswith(RECENT):
                if recent := self.open(key_of(name.removeprefix(RECENT))).recent:
                    recent.extend(scores)
            elif len(scores) and not name.startswith(MONITORED):
                stratum, in_order = self.open(key_of(name.removeprefix(IN_ORDER))), name.startswith(IN_ORDER)
                before = stratum.pool.size
                stratum.kept.restore(scores, in_order=in_order)
                if stratum.recent and RECENT + name not in saved.scores:  # saved when it had no such window
                    stratum.recent.restore(scores, in_order=in_order)
                self._count_bulk(stratum, before, len(scores))
        for name, state in controlled.items():
            (stratum := self.open(key_of(name))).restore(state)
            stratum.since = notes.get("since", {}).get(name, 0)
        for name, state in notes.get("shortfall", {}).items() if adapt == "on_drift" else ():
            if (stratum := self.open(key_of(name))).shortfalls:
                stratum.restore(state)

    def _count_bulk(self, stratum: Stratum, size_before: int, offered: int) -> None:
        """Updates the counts after many scores were offered to a pool, and drops its cached threshold."""
        self.size += stratum.pool.size - size_before
        stratum.seen += offered
        stratum.leave_untried(offered)
        stratum.stands_until = 0

    def _pool_for(self, group: Hashable, label: Hashable) -> Stratum | None:
        """The pool for this group and label, made if need be. None for a class past `MAX_LABELS`."""
        labels = self.labels(group)
        return (
            self.open((self.pooled_as(group), label)) if label in labels or len(labels) < MAX_LABELS else None
        )

    def open(self, key: Key) -> Stratum:
        strata = self._groups.setdefault(key[0], {})
        if key[1] not in strata:
            stratum = strata[key[1]] = Stratum(key, self._settings)
            if self._settings.adapt == "auto":
                self._start_adapting(stratum, repays=False)
            elif self._settings.adapt in ("aci", "long_run"):
                self.adapting.add(key)
            if self._is_cached(stratum):
                self.cached[key[0]] = stratum
        return strata[key[1]]

    def _start_adapting(self, stratum: Stratum, *, repays: bool) -> None:
        stratum.start_adapting(self._settings, repays=repays)
        self.adapting.add(stratum.key)
        self.cached.pop(stratum.key[0], None)

    def _is_cached(self, stratum: Stratum) -> bool:
        settings = self._settings
        is_alone = not settings.by_label and stratum.key[1] is None
        return settings.caches_threshold and is_alone and not stratum.is_auto

    def note(self, stratum: Stratum, scores: Scores = (), recent: Scores = ()) -> None:
        """Puts a pool that has changed into the next delta, with the scores that it and `recent` took."""
        if self._journal is not None:
            self._journal[stratum].extend(scores)
            if len(recent):
                self._recent_journal[stratum].extend(recent)

    def _saved(self, scores: Mapping[Stratum, Scores], recent: Mapping[Stratum, Scores]) -> Saved:
        notes: dict[str, Any] = {}
        for stratum in scores if self._settings.adapt != "off" else ():
            name = name_of(stratum.key)
            kind = "auto" if stratum.is_auto else "shortfall" if stratum.shortfalls else self._settings.adapt
            notes.setdefault(kind, {})[name] = stratum.save()
            if stratum.since:
                notes.setdefault("since", {})[name] = stratum.since
        bulk = {each.kept.prefix + name_of(each.key): some for each, some in scores.items() if len(some)}
        bulk |= {RECENT + name_of(each.key): some for each, some in recent.items() if len(some)}
        return Saved(bulk, notes)
