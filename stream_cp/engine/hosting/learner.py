"""A River model that learns inside the operator, and how it is stored.

A snapshot holds the model and its frozen copies as one signed pickle, and their pools in the usual form.
A delta holds the examples that were learned since, in order, and a restore learns them again.
"""

import hmac
import pickle
from collections import Counter
from contextlib import suppress
from copy import deepcopy
from functools import cached_property
from typing import TYPE_CHECKING, Any, Final, Generic

import msgspec
from msgspec import Struct

from stream_cp.config.schema import Config
from stream_cp.conformal.alarms.monitors import Alarm, Monitors
from stream_cp.conformal.machines.base import ConfidenceMachine, Judgement, RegionT, status_for
from stream_cp.conformal.machines.corrections import Corrections
from stream_cp.conformal.machines.resets import Named, empty_pools
from stream_cp.conformal.storage import Key, Saved
from stream_cp.counting.batches import Monitored
from stream_cp.counting.tables import Judged
from stream_cp.engine.entries import pack
from stream_cp.engine.hosting.river_adapter import HostedAdapter
from stream_cp.engine.predictors import (
    restore_monitored,
    save_monitored,
)
from stream_cp.errors import UsageError
from stream_cp.kinds.base import Kind
from stream_cp.models.adapters import ModelAdapter
from stream_cp.models.inductive import LearningMachine, ModelCopy, PendingPrediction
from stream_cp.state.frames import StateError

if TYPE_CHECKING:
    from stream_cp.migrations.river_models import UnusableModel


class Example(Struct, Generic[RegionT], frozen=True, array_like=True):
    """A learner's pending prediction. It keeps the features, to learn from once the label comes."""

    pending: PendingPrediction[RegionT]
    features: dict[Any, Any]


class Learner:
    """The `Predictor` for a model that learns. It teaches a copy of `model`."""

    role: Final = "learning"
    can_answer_later = takes_plans = False

    def __init__(self, model: Any, adapter: HostedAdapter, config: Config, kind: Kind[Any]) -> None:
        self.pending_type: Any = Example[kind.region_type]  # type: ignore[name-defined]
        self._given_model, self._schedule = model, config.model.schedule
        self._machine = self._new_machine(adapter)
        self.classes = adapter.truth_classes
        self._predict_options, self._secret = kind.predict_options, config.model.secret
        self._journal: list[tuple[Example[Any], Any, list[int]]] | None = None
        # For each label of the batch: its alarms, and whether the monitors left it out as a repeat.
        self._monitored: list[tuple[list[Alarm], bool]] = []
        # The first delta holds the models whole, because a factory may make a different model each time.
        self._models_stored = False
        # Set by a restore whose models cannot go on here. Nothing is saved over them until `start_anew`.
        self.unusable: UnusableModel | None = None

    @property
    def monitors(self) -> Monitors | None:
        return self._machine.serving.monitors if self._machine.serving else None

    @property
    def corrections(self) -> Corrections:
        raise TypeError("a model that learns forgets no label")

    @cached_property
    def template(self) -> ConfidenceMachine[Any]:
        return self._machine.adapter.make_monitored().machine

    def predict(self, features: dict[Any, Any], group: str | None, time: float | None) -> Example[Any]:
        pending = self._machine.predict(features, group=group, time=time, **self._predict_options)
        example = Example(pending, features)
        pack(example)  # a region that the join could not store is refused before it is emitted
        return example

    def region_of(self, example: Example[Any]) -> Any:
        return example.pending.region

    def with_region(self, example: Example[Any], region: Any) -> Example[Any]:
        return Example(PendingPrediction(region, example.pending.trial), example.features)

    def machine_of(self, example: Example[Any]) -> ConfidenceMachine[Any] | None:
        serving = self._machine.serving
        return serving.machine if serving and serving.trial == example.pending.trial else None

    def learn(self, example: Example[Any], label: Any) -> Judgement:
        """Learns a label and runs the monitors at once, since any label can change which copy serves."""
        if self._journal is not None:  # even if the model then raises: it may have changed by then
            self._journal.append((example, label, self._machine.draws))
        if monitors := self.monitors:
            monitors.repeats = ()  # a label that an earlier copy served does not reach these monitors
        alarms = self._machine.learn(example.features, label, example.pending, late=True)
        region = self.region_of(example)
        self._monitored.append((alarms, bool(monitors and monitors.repeats)))
        return label in region, status_for(region, label), 0.0, None

    def monitor(self, judged: Judged) -> Monitored:
        found, self._monitored = self._monitored, []
        sounded = [(index, alarm) for index, (alarms, _) in enumerate(found) for alarm in alarms]
        return Monitored(sounded, [index for index, (_, is_repeat) in enumerate(found) if is_repeat])

    def check_can_be_stored(self) -> None:
        self._pickled()

    def save(self) -> Saved:
        if self.unusable:
            raise StateError(f"holds a model that {self.unusable}")
        machine, models = self._machine, self._pickled()
        self._models_stored = True
        scores: dict[str, Any] = {}
        copies = []
        for index, copy in enumerate(self._copies()):
            saved = save_monitored(copy.monitors)
            scores |= {f"{index} {name}": some for name, some in saved.scores.items()}
            copies.append([copy.trial, copy.scored, copy is machine.serving, saved.notes])
        notes = {"models": models, "signature": self._sign(models), "copies": copies}
        return Saved(scores, notes | {"learned": machine.learned, "draws": machine.draws})

    save_for_warm_start = save

    def warm_start(self, saved: Saved) -> int:
        """Takes a warm start, and gives the number of its scores.

        History's scores are those of its own models, so these come too, unless one here has served.
        """
        machine = self._machine
        if machine.serving and (machine.learned or machine.serving.machine.pool_size):
            return 0
        self.restore(saved)
        return machine.serving.machine.pool_size if machine.serving else 0

    def empty_pools(self, groups: Named, labels: Named) -> dict[Key, int]:
        """Empties these pools in every copy. The models keep what they have learned."""
        sizes: Counter[Key] = Counter()
        for copy in self._copies():
            sizes.update(emptied := empty_pools(copy.monitors, groups, labels))
            copy.scored = max(copy.scored - sum(emptied.values()), 0)
        return sizes

    def start_anew(self) -> None:
        """Gives up the stored models, with their pools, for a new one from the factory."""
        self._machine = self._new_machine(self._machine.adapter)
        self._models_stored, self.unusable = False, None

    def start_journal(self) -> None:
        self._journal = []

    def save_changes(self) -> Saved:
        journal, self._journal = self._journal, []
        if not self._models_stored:
            return self.save()
        return Saved({}, {"examples": msgspec.msgpack.encode(journal or []), "draws": self._machine.draws})

    def restore(self, saved: Saved) -> None:
        if "models" in saved.notes:
            self._restore_whole(saved)
        elif not self.unusable:
            self._learn_again(saved.notes["examples"])
        self._machine.draws = saved.notes["draws"]

    def _new_machine(self, adapter: ModelAdapter[Any]) -> LearningMachine[Any]:
        return LearningMachine(deepcopy(self._given_model), adapter, self._schedule)

    def _learn_again(self, journal: bytes) -> None:
        journal_type = list[tuple[self.pending_type, Any, list[int]]]  # type: ignore[name-defined]
        for example, label, draws in msgspec.msgpack.decode(journal, type=journal_type):
            self._machine.draws = draws
            with suppress(Exception):  # it got its dead letter the first time
                self._machine.learn(example.features, label, example.pending, late=True)

    def _restore_whole(self, saved: Saved) -> None:
        from stream_cp.migrations import river_models  # it imports River, which most jobs never need

        notes = saved.notes
        if not self._secret or not hmac.compare_digest(
            notes.get("signature", b""), self._sign(notes["models"])
        ):
            raise StateError("holds a model that was not signed with this model.secret")
        machine = self._machine
        try:
            machine.model, *models = river_models.load(notes["models"])
        except river_models.UnusableModel as error:  # a later snapshot, or a reset, may yet replace it
            self.start_anew()
            self.unusable = error
            return
        machine.learned, machine.serving, machine.waiting = notes["learned"], None, []
        self._models_stored, self.unusable = True, None
        for index, (model, (trial, scored, serves, own)) in enumerate(
            zip(models, notes["copies"], strict=True)
        ):
            copy, prefix = ModelCopy(trial, model, machine.adapter.make_monitored(), scored), f"{index} "
            scores = {
                name[len(prefix) :]: some for name, some in saved.scores.items() if name.startswith(prefix)
            }
            restore_monitored(copy.monitors, Saved(scores, own))
            if serves:
                machine.serving = copy
            else:
                machine.waiting.append(copy)

    def _pickled(self) -> bytes:
        if not self._secret:
            raise UsageError(
                "a model that learns is stored as a pickle, which must be signed: set model.secret,"
                ' as in secret = "${MODEL_SECRET}"'
            )
        try:
            return pickle.dumps([self._machine.model, *(copy.model for copy in self._copies())])
        except Exception as error:
            raise UsageError(f"model.factory returned a model that cannot be pickled: {error}") from None

    def _copies(self) -> list[ModelCopy]:
        return [*filter(None, [self._machine.serving]), *self._machine.waiting]

    def _sign(self, data: bytes) -> bytes:
        return hmac.digest(str(self._secret).encode(), data, "sha256")
