"""The operator: a batch of messages in, and their regions, outcomes and dead letters out.

    decode  ->  join and calibrate, in the records' order  ->  monitor and count, by columns

The results and the state depend only on the records and their order, not on the host or on where batches are
cut. Every record is counted:

    events = judged + duplicate + expired + unaudited + left out + still pending
    labels = joined + revised + duplicate + orphaned + unaudited + left out + still early or held
"""

from collections.abc import Sequence
from math import inf
from weakref import proxy

import numpy as np
from msgspec.structs import replace

from stream_cp.config import rules
from stream_cp.config.kind import kind_for
from stream_cp.config.schema import Config
from stream_cp.conformal.alarms.monitors import Alarm
from stream_cp.conformal.storage import Saved
from stream_cp.counting.tables import Judged, Served
from stream_cp.counting.totals import Totals
from stream_cp.engine import calibrate, comparisons, memory
from stream_cp.engine.entries import WaitingLabel
from stream_cp.engine.fingerprints import BYTES_EACH
from stream_cp.engine.finished import MOST_FINGERPRINTS
from stream_cp.engine.hosting.factory import hosted_model
from stream_cp.engine.hosting.frozen import Frozen
from stream_cp.engine.hosting.learner import Learner
from stream_cp.engine.intake import Intake
from stream_cp.engine.lane import Lane, Ledger
from stream_cp.engine.predictors import Calibrated
from stream_cp.engine.results import Letter, Log, Results
from stream_cp.engine.stats import Stats
from stream_cp.engine.variants import Router
from stream_cp.errors import UsageError
from stream_cp.formats.codec import Codec, Decoded
from stream_cp.formats.outputs import Outputs
from stream_cp.formats.records import Message, Record
from stream_cp.state.frames import StateError
from stream_cp.state.memory import MemoryStorage
from stream_cp.state.store import Storage

# The state of each lane that lets a new operator give calibrated regions from its first event.
WarmStart = dict[str | None, Saved]
# The share of a lane's memory that its finished ids may take.
_FOR_IDS = 0.25


class Operator:
    """Serves one stream, with no I/O. Unless `timed`, records have no times, and time counts events.

    `lanes` has the one lane under None, or else each variant's by name. `ledger` is that of the whole job.
    The join's tables are in `storage`, which is memory unless the host gives another.
    """

    def __init__(
        self,
        config: Config,
        *,
        timed: bool,
        partition: int = 0,
        from_file: bool = False,
        storage: Storage | None = None,
    ) -> None:
        self.config, self.timed, self.storage = config, timed, storage or MemoryStorage()
        try:
            self.kind = kind = kind_for(config, partition)
            self.model = hosted_model(config, kind)
            rules.check_in_use(config, kind, timed=timed, learns=bool(self.learner))
        except ValueError as error:
            raise UsageError(f"config: {error}") from None
        self.codec, self.outputs = (
            Codec(config, kind, from_file=from_file),
            Outputs(config, kind, timed=timed),
        )
        self.lanes: dict[str | None, Lane] = {}
        # The settings that restored state was made under, until `resets.apply` has accepted them.
        self.stored_under: dict[str, str] | None = None
        self._keeps_journals = self._ranks_labels = False
        self._partitions = 1
        self.ledger: Ledger
        self._intake: Intake
        if config.events.variant:
            self.ledger = Ledger(config, kind, self.storage.store(None), timed=timed)
            weak = proxy(self)  # a cycle would keep the tables alive after their operator
            self._intake = Router(
                config, self.ledger.tables, self.ledger.totals, lambda name: weak.lane(name), timed=timed
            )
        else:
            self.ledger = lane = self._open(None)
            self._intake = lane.join
        self.tables = self.ledger.tables

    def parts(self) -> list[Ledger]:
        """The job's ledger, and then each variant's lane."""
        return [self.ledger, *(lane for lane in self.lanes.values() if lane is not self.ledger)]

    def part(self, variant: str | None) -> Ledger:
        """The job's ledger for None, and otherwise as `lane`."""
        return self.ledger if variant is None else self.lane(variant)

    def lane(self, variant: str | None) -> Lane:
        """The lane of that variant, made if need be."""
        if variant not in self.lanes and not self.config.events.variant:
            raise StateError("was made with events.variant = a path, but the config has (not set)")
        return self.lanes.get(variant) or self._open(variant)

    @property
    def learner(self) -> Learner | None:
        """The hosted model, if it is one that learns."""
        return self.model if isinstance(self.model, Learner) else None

    @property
    def runs_users_code(self) -> bool:
        return bool(self.model or self.kind.has_score_function)

    def now(self) -> float:
        """The time up to which entries fall due, once the host's watermark allows it.

        With `labels.default`, labels may be rare and their clock far behind, so it is the events' time.
        """
        return self.tables.now() if self.config.labels.default is None else self.tables.event_clock.now()

    def has_had_event(self, id: str) -> bool:
        """Whether an event with this id is remembered."""
        return any(lane.tables.has_had_event(id) for lane in self.lanes.values())

    def rank_labels(self, ranks: bool = True) -> None:
        """From now on, results have each true label's p-value. That takes a rank, which learning does not."""
        self._ranks_labels = ranks = ranks and not self.kind.defers
        for lane in self.lanes.values():
            lane.rank_labels(ranks)

    def share_memory(self, partitions: int) -> None:
        """Divides `labels.max_bytes` among so many operators, and this one's part among its lanes."""
        self._partitions = partitions
        for lane in self.lanes.values():
            own = (self.config.labels.max_bytes or memory.default_limit()) / partitions / len(self.lanes)
            lane.tables.room.most_bytes = inf if self.config.state.directory else own * (1 - _FOR_IDS)
            lane.tables.room.free_until = 0
            lane.tables.finished.most_fingerprints = int(min(own * _FOR_IDS / BYTES_EACH, MOST_FINGERPRINTS))

    def start_journals(self) -> None:
        """Starts recording changes. The next delta holds those that are made after this call."""
        self._keeps_journals = True
        for part in self.parts():
            part.start_journals()

    def save_for_warm_start(self) -> WarmStart:
        return {name: lane.predictor.save_for_warm_start() for name, lane in self.lanes.items()}

    def warm_start(self, saved: WarmStart) -> int:
        """Fills the empty pools, and gives the number of scores added. A snapshot must be stored next."""
        return sum(
            self.lane(name).predictor.warm_start(own)
            for name, own in saved.items()
            if name in self.lanes or len(self.lanes) < self.config.events.max_variants
        )

    def process(self, messages: Sequence[Message]) -> Results:
        return self.apply(self.decode(messages))

    def decode(self, messages: Sequence[Message]) -> list[Decoded]:
        """The first step alone, which changes no state. A frozen model makes its predictions here."""
        return self.with_predictions(self.codec.decode(messages))

    def with_predictions(self, records: list[Decoded]) -> list[Decoded]:
        return self.model.with_predictions(records) if isinstance(self.model, Frozen) else records

    def apply(
        self, records: Sequence[Decoded], *, final: bool = False, known: Sequence[WaitingLabel] = ()
    ) -> Results:
        """The steps after `decode`. `final` ends the stream: held labels apply, and overdue ones expire.

        The `known` labels are counted already, and go first to any variant that still waits for them.
        """
        return self.count(*self.join(records, final=final, known=known))

    def join(
        self, records: Sequence[Decoded], *, final: bool = False, known: Sequence[WaitingLabel] = ()
    ) -> tuple[Served, Judged, list[Letter]]:
        """The first half of `apply`: it joins and calibrates."""
        intake, log = self._intake, Log()
        intake.begin(
            [each.record for each in known] + [each for each in records if type(each) is Record], log
        )
        planned_for = self._plan(len(records))
        if isinstance(intake, Router):
            for label in known:
                intake.offer_again(label)
        intake.take(records)
        if final:
            intake.sweep(final=True)
        served, judged = calibrate.as_tables(log, self.kind, planned_for)
        log.served, log.judged = [], []  # the intake keeps the log until the next batch
        return served, judged, intake.letters

    def begin_open(self, most: int) -> None:
        """Begins an open batch: `join_more` takes its records, at most so many, and `end_open` counts them.

        Counting costs about the same for one record as for a hundred. Until then, call no other method.
        """
        self._intake.begin_open(most, Log())
        self._plan(0)
        self._no_tables = calibrate.as_tables(Log(), self.kind, None)

    def join_more(self, records: Sequence[Record]) -> tuple[Served, Judged, list[Letter]]:
        intake, log, ids = self._intake, self._intake.log, [record.id for record in records]
        served, judged, intake.letters = len(log.served), len(log.judged), []
        for part in self.parts():
            part.tables.admit(ids)
        intake.take(records)
        return (
            Served.of(self.kind, log.served[served:]) if log.served[served:] else self._no_tables[0],
            Judged.of(self.kind, log.judged[judged:]) if log.judged[judged:] else self._no_tables[1],
            intake.letters,
        )

    def end_open(self) -> Results:
        return self.count(*calibrate.as_tables(self._intake.log, self.kind, None), [])

    def count(self, served: Served, judged: Judged, letters: list[Letter]) -> Results:
        """The second half of `apply`: it monitors and counts, and writes the tables' changes."""
        results = Results(served, judged, letters, [], [], self.outputs, self._intake.log.unasked)
        if self.config.events.variant and judged:
            sizes = np.sum([lane.sizes(judged) for lane in self.lanes.values()], axis=0).tolist()
            comparisons.compare(judged, sizes, self.tables.store["compared"], self.config, self.ledger.totals)
        for name, lane in self.lanes.items():
            counted, alarms = lane.count(served, judged)
            results.counted.extend(filter(None, [counted]))
            results.alarms.extend((_naming(name, alarm), source) for alarm, source in alarms)
        for part in self.parts():
            part.tables.end()
        if self.storage.failure:  # the join may have taken it for an error of the user's code
            raise self.storage.failure
        return results

    def totals(self) -> Totals:
        """The totals of the whole job, for reading."""
        if not self.config.events.variant:
            return self.ledger.totals
        by_variant = {str(name): lane.totals for name, lane in self.lanes.items()}
        return comparisons.combined(self.kind, self.ledger.totals, by_variant)

    def stats(self) -> Stats:
        stats = self.ledger.stats(self.totals())
        if not self.config.events.variant:
            return replace(stats, hosted_model=self.model.role if self.model else None)
        variants = {str(name): lane.stats() for name, lane in self.lanes.items()}
        evidence = [item for each in variants.values() for item in each.evidence.items()]
        return replace(
            stats,
            pending=sum(each.pending for each in variants.values()),
            most_pending=min((each.most_pending for each in variants.values()), default=0),
            is_thinning=any(each.is_thinning for each in variants.values()),
            oldest_pending_id=next(
                filter(None, (each.oldest_pending_id for each in variants.values())), None
            ),
            pool_size=sum(each.pool_size for each in variants.values()),
            evidence=dict(sorted(evidence)),  # the largest of each kind comes last
            variants=variants,
            compared_sizes={key[1:]: size for key, size in self.ledger.totals.sums.items()},
        )

    def _plan(self, records: int) -> Lane | None:
        """The lane for which a batch of so many records is only planned, if there is one."""
        if (lane := self.lanes.get(None)) is None:
            return None
        is_worthwhile = records >= calibrate.FEWEST_PLANNED and not self._ranks_labels
        lane.join.plans = lane.predictor.takes_plans and is_worthwhile
        return lane if lane.join.plans else None

    def _open(self, variant: str | None) -> Lane:
        lane = self.lanes[variant] = Lane(
            self.config,
            self.kind,
            self.storage.store(variant),
            timed=self.timed,
            predictor=self.learner or Calibrated(self.kind, self.config),
            variant=variant,
            shared=None if variant is None else self.tables,
        )
        if variant is not None and isinstance(self._intake, Router):
            self._intake.joins[variant] = lane.join
        if self._keeps_journals:
            lane.start_journals()
        if self._ranks_labels:
            lane.rank_labels()
        self.share_memory(self._partitions)
        return lane


def _naming(variant: str | None, alarm: Alarm) -> Alarm:
    return alarm if variant is None else Alarm(*alarm[:3], f"Variant {variant!r}: {alarm.message}")
