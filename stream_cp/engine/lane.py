"""A lane: the pools, the join and the counts of one model's events. A job has one for each variant."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numpy as np
from msgspec.structs import replace

from stream_cp.config.schema import Config
from stream_cp.conformal.alarms.monitors import Alarm
from stream_cp.conformal.columns import Array
from stream_cp.conformal.machines.base import Judgement, status_for
from stream_cp.counting.batches import Batcher
from stream_cp.counting.history import History
from stream_cp.counting.recorder import Recorder
from stream_cp.counting.rows import Revised
from stream_cp.counting.tables import Judged, Labelled, Served
from stream_cp.counting.totals import Totals
from stream_cp.engine import entries
from stream_cp.engine.join import Join
from stream_cp.engine.predictors import Predictor
from stream_cp.engine.results import Counted
from stream_cp.engine.stats import Stats
from stream_cp.engine.tables import Tables
from stream_cp.formats.records import Source
from stream_cp.kinds.base import Kind
from stream_cp.state.saves import AppliedReset, Baseline
from stream_cp.state.store import Store


class Ledger:
    """One section of the stored state: tables, totals and the resets so far.

    Each lane is one. A job with variants has one more, for the labels that they share.
    """

    def __init__(
        self,
        config: Config,
        kind: Kind[Any],
        store: Store,
        *,
        timed: bool,
        predictor: Predictor | None = None,
        variant: str | None = None,
        shared: Tables | None = None,
    ) -> None:
        self.config, self.kind, self.timed, self.variant = config, kind, timed, variant
        pending_type, region_of = (
            (predictor.pending_type, predictor.region_of) if predictor else (Any, lambda each: each)
        )
        layouts = (
            entries.predictions(pending_type, region_of, variant),
            entries.revisables(kind.region_type, variant),
        )
        self.tables = Tables(config.labels, store, layouts, timed=timed, shared=shared)
        self.totals, self.baseline = Totals(kind), Baseline()
        self.resets: list[AppliedReset] = []

    def start_journals(self) -> None:
        """Starts recording changes. The next delta holds those that are made after this call."""
        self.baseline.start_writing()
        self.tables.finished.save_changes()
        for table in self.tables.store.values():
            table.changes()

    def stats(self, totals: Totals | None = None) -> Stats:
        """Its figures, with its own totals unless others are given."""
        tables, template, totals = self.tables, self.kind.template, totals or self.totals
        return Stats(
            config=self.config,
            tally=totals.tally.net(),
            total_size=totals.total_size,
            expected_misses=totals.net_expected_misses,
            sums=totals.sums.net(),
            interval_score=totals.interval_score,
            pending=len(tables.pending.table),
            early_labels=len(tables.early.table),
            held_labels=len(tables.held.table),
            most_pending=tables.room.most,
            is_thinning=tables.room.stride > 1,
            oldest_pending_id=next(tables.pending.table.scan(), None),
            oldest_early_id=next(tables.early.table.scan(), None),
            adapt=template.adapt,
            confidence_level=template.level.value,
            target_error_rate=template.level.error_rate,
            class_target=template.target,
            scores_needed=template.scores_needed,
            wait=tables.wait,
            timed=self.timed,
            clock_gap=tables.clock_gap(),
            latest_time=tables.event_clock.recent[-1],
            history=History,
            resets=self.resets,
        )


class Lane(Ledger):
    """Each lane has its own random draws and statistics, so its regions are those of a job of its own."""

    def __init__(
        self,
        config: Config,
        kind: Kind[Any],
        store: Store,
        *,
        timed: bool,
        predictor: Predictor,
        variant: str | None = None,
        shared: Tables | None = None,
    ) -> None:
        super().__init__(
            config, kind, store, timed=timed, predictor=predictor, variant=variant, shared=shared
        )
        self.predictor, self.recorder = predictor, Recorder()
        self.join = Join(config, kind, predictor, self.tables, self.totals, timed=timed, variant=variant)
        self._batcher = Batcher(kind, config.monitor.slice_paths, grouped=bool(config.events.groups))
        self._has_sets = kind.label_is_a_class and not kind.defers
        self._p_values: list[float] = []

    def start_journals(self) -> None:
        super().start_journals()
        self.predictor.start_journal()
        self.recorder.save_changes()

    def rank_labels(self, ranks: bool = True) -> None:
        self.join.learn = _ranking(self.predictor, self._p_values) if ranks else self.predictor.learn

    def stats(self, totals: Totals | None = None) -> Stats:
        stats, monitors = (
            replace(super().stats(totals), history=self.recorder.history),
            self.predictor.monitors,
        )
        if monitors is None:
            return stats
        machine, evidence = monitors.machine, {str(name): near for name, near in monitors.evidence().items()}
        return replace(
            stats, pool_size=machine.pool_size, adapting_pools=frozenset(machine.adapting), evidence=evidence
        )

    def sizes(self, judged: Judged) -> Array:
        """The sizes of its own regions among these, and 0 for the others. Call it before `count`."""
        sizes = np.zeros(len(judged), int if self.kind.predicts_classes else float)
        if own := judged.only(is_own := judged.predictions["variant"] == self.variant):
            sizes[is_own] = self.kind.sizes(own.regions)
            if self._has_sets:
                is_first = np.array([row.replaces is None for row in own.rows])
                sizes[is_own] += self.recorder.known.unlisted(
                    own.regions, own.labels[is_first], is_first.cumsum()
                )
        return sizes

    def count(self, served: Served, judged: Judged) -> tuple[Counted | None, list[tuple[Alarm, Source]]]:
        """Runs the monitors on its own rows of a batch, and counts them."""
        totals, labels, of_all = self.totals, self.config.labels, served
        if self.variant is not None:
            served, judged = self._own(served, judged)
        if not (served or judged):
            return None, []
        first = judged.first() if labels.revise_within else judged
        monitored, monitors = self.predictor.monitor(first), self.predictor.monitors
        for index in monitored.repeats if labels.revise_within else ():
            first.rows.objects[index].applied.is_repeat = True
        if self._has_sets:
            totals.tally.add(("unlisted_sets",), self.recorder.count_unlisted(served, first))
            if served and served is not of_all:
                of_all.sizes[of_all.rows["variant"] == self.variant] = served.sizes
        if served:
            totals.count_regions(served)
        if first is not judged:
            totals.reserve_names(judged)
        if first:
            defaults = 0 if labels.default is None else int(first.rows["is_default"].sum())
            totals.tally.add(("labels", "joined"), len(first) - defaults)
            totals.tally.add(("defaults",), defaults)
            totals.count_outcomes(first)
        for _, alarm in monitored.alarms:
            totals.tally["alarms", alarm.kind] += 1
        batch = self._batcher.batch(served, first, monitored, monitors.machine if monitors else None)
        if first is not judged:
            batch = replace(
                batch, revised=self._count_revisions([row for row in judged.rows if row.replaces])
            )
        self.recorder.add(batch)
        counted = Counted(self.variant, batch, self._p_values.copy())
        self._p_values.clear()
        return counted, [
            (alarm, first.rows.objects[at].record.message.source) for at, alarm in monitored.alarms
        ]

    def _own(self, served: Served, judged: Judged) -> tuple[Served, Judged]:
        """This variant's rows. A label's position then counts only this variant's regions."""
        is_own = served.rows["variant"] == self.variant
        judged = judged.only(judged.predictions["variant"] == self.variant)
        if is_own.all():
            return served, judged
        own = [0, *is_own.cumsum().tolist()]
        rows = [replace(row, position=own[row.position]) for row in judged.rows]
        return served.only(is_own), Judged.of(self.kind, rows)

    def _count_revisions(self, revisions: list[Labelled]) -> Revised | None:
        self.totals.count_outcomes(Judged.of(self.kind, [*map(_withdrawn, revisions)]), "removed")
        self.totals.count_outcomes(Judged.of(self.kind, revisions), "added")
        if not (recorded := [row for row in revisions if row.replaces.events_before != entries.NOT_RECORDED]):
            return None
        both = Judged.of(self.kind, [*map(_withdrawn, recorded), *recorded])
        repeats = [index for index, row in enumerate(recorded) if row.replaces.is_repeat]
        events_before = [row.replaces.events_before for row in recorded]
        return self._batcher.revised(both, repeats, events_before, self.predictor.template)


def _withdrawn(revision: Labelled) -> Labelled:
    """The outcome that a revision takes back."""
    old = revision.replaces
    judgement = old.label in old.region, status_for(old.region, old.label), old.score, None
    return replace(revision, label=old.label, judgement=judgement)


def _ranking(predictor: Predictor, p_values: list[float]) -> Callable[[Any, Any], Judgement]:
    """Like `predictor.learn`, and also notes the label's p-value, against its pool just before it joins.

    A label has none if its region was warming up, or its pool is gone.
    """

    def learn(pending: Any, label: Any) -> Judgement:
        region, machine, p_value = predictor.region_of(pending), predictor.machine_of(pending), None
        with suppress(Exception):  # as from a user's score function: only `learn` may reject a record
            if machine and status_for(region, label) != "warming_up":
                p_value = machine.p_value(region, label, machine.score(region, label))
        judgement = predictor.learn(pending, label)
        if p_value is not None:
            p_values.append(p_value)
        return judgement

    return learn
