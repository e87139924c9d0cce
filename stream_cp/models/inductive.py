"""Regions from a model that keeps learning: frozen copies of it are calibrated, and replace each other.

- A pool, or calibration set, belongs to one frozen copy of the model. A label is scored by the copies made
  before it came, and teaches only later ones. So no copy is scored on an example that it was trained on.
- A new copy fills its pool while the old one serves. The handover goes by counts, never by scores.
- The state follows from the calls of `learn`, in order. `predict` changes only `draws`, provided that
  predicting does not change the model.
"""

from collections.abc import Hashable, Sequence
from copy import deepcopy
from dataclasses import dataclass
from typing import Any, Generic

from msgspec import Struct, structs

from stream_cp.conformal.alarms.monitors import Alarm, Monitors
from stream_cp.conformal.calibrators.saving import restore_machine, save_machine
from stream_cp.conformal.machines.base import ConfidenceMachine, RegionT, joins_pool
from stream_cp.conformal.storage import Key
from stream_cp.conformal.values import check_group
from stream_cp.models.adapters import ModelAdapter
from stream_cp.models.scaled import WithScale
from stream_cp.models.schedule import Schedule

# A pool with this many times the scores that the level needs has a threshold that varies little.
STEADY = 10


class PendingPrediction(Struct, Generic[RegionT], frozen=True, array_like=True):
    """A region that waits for its label. `trial` is that of the `ModelCopy` that made it, if one did."""

    region: RegionT
    trial: int | None


@dataclass
class ModelCopy:
    """A frozen copy of the model, with its own confidence machine and monitors.

    `trial` is how many examples the model had learned when it was copied, and `scored` how many have
    calibrated it while it waited to serve. `cold_pool` is a pool that it last waited on to fill.
    """

    trial: int
    model: Any
    monitors: Monitors
    scored: int = 0
    cold_pool: Key | None = None

    @property
    def machine(self) -> ConfidenceMachine[Any]:
        return self.monitors.machine


class LearningMachine(Generic[RegionT]):
    """A live model, the copy of it that is `serving` regions, and newer copies `waiting` for their pools.

    `transductive` is a `TransductiveClassifier`, which is taught too and serves until a copy is ready.
    """

    def __init__(
        self,
        model: Any,
        adapter: ModelAdapter[RegionT],
        schedule: str | Sequence[int] = "doubling",
        transductive: Any = None,
    ) -> None:
        self._schedule = Schedule(schedule)
        self.model = model = adapter.for_learning(model) if self._schedule.learns else model
        self.learned = 0
        self.adapter = adapter
        # Under a schedule that makes no copies, the model stands in for its own copy.
        self.serving = None if self._schedule.copies else ModelCopy(0, model, adapter.make_monitored())
        self.waiting: list[ModelCopy] = []
        self._transductive = transductive
        if transductive is not None:
            if not self._schedule.copies:
                raise ValueError(
                    f"transductive serves until a copy of the model is ready, and schedule={schedule!r}"
                    " makes none: choose one"
                )
            if adapter.by_label:
                raise ValueError(
                    "transductive ranks all classes together, so it cannot serve by_label: choose one"
                )
        self._copy_if_due()

    def save(self) -> dict[str, Any]:
        """The options and the state, for a pickle. The "models" are the live objects, and not copies."""
        copies = [*filter(None, [self.serving]), *self.waiting]
        return {
            "options": self.adapter.arguments,
            "schedule": self._schedule.argument,
            "models": [self.model, self._transductive, *(copy.model for copy in copies)],
            "copies": [
                (copy.trial, copy.scored, copy is self.serving, save_machine(copy.machine, copy.monitors))
                for copy in copies
            ],
            "learned": self.learned,
            "draws": self.draws,
        }

    def restore(self, saved: dict[str, Any]) -> None:
        """Takes the models and the state from a save. It must have been made with that one's options."""
        self.model, self._transductive, *models = saved["models"]
        self.learned, self.serving, self.waiting = saved["learned"], None, []
        for model, (trial, scored, serves, pools) in zip(models, saved["copies"], strict=True):
            copy = ModelCopy(trial, model, self.adapter.make_monitored(), scored)
            restore_machine(copy.machine, pools, copy.monitors)
            if serves:
                self.serving = copy
            else:
                self.waiting.append(copy)
        self.draws = saved["draws"]

    @property
    def transductive(self) -> Any:
        """The transductive classifier, for as long as it serves."""
        return self._transductive

    @property
    def given_model(self) -> Any:
        """The live model, without what the adapter has added to it."""
        return self.model.regressor if isinstance(self.model, WithScale) else self.model

    @property
    def draws(self) -> list[int]:
        """How far each random stream has got."""
        return [stream.count for stream in self.adapter.draws]

    @draws.setter
    def draws(self, counts: Sequence[int]) -> None:
        for stream, count in zip(self.adapter.draws, counts, strict=True):
            stream.count = count

    def predict(self, x: Any, **request: Any) -> PendingPrediction[RegionT]:
        """`request` goes to the confidence machine's `predict`."""
        if self.serving is not None:
            return self._serve(self.serving, self.adapter.ask(self.serving.model, x), request)
        if self._transductive is not None:
            request = {"confidence_level": self.adapter.level.value, **request}
            group = request.pop("group", None)
            request.pop("time", None)  # only a sharpener uses it
            region = self._transductive.predict_one(x, with_set=True, **request)
            if group is not None and region.status == "calibrated":  # one bag serves all groups
                region = structs.replace(region, status="fallback")
            return PendingPrediction(structs.replace(region, group=group), None)
        return PendingPrediction(self.adapter.warming_up(self.adapter.ask(self.model, x), **request), None)

    def learn(
        self,
        x: Any,
        y: Any,
        pending: PendingPrediction[RegionT] | None = None,
        *,
        late: bool = False,
        scores: bool = True,
        group: Hashable = None,
        **kwargs: Any,
    ) -> list[Alarm]:
        """Scores the label, then teaches it. Without `pending`, `late` says that the event is an old one.

        Unless it `scores`, it only teaches.
        """
        check_group(group)
        # Whatever may refuse the example comes before any pool changes.
        self.adapter.check_label(y)
        to_ask = (
            self._to_ask(pending, late) if scores and (pending is None or joins_pool(pending.region)) else []
        )
        asked = [(copy, self.adapter.ask(copy.model, x)) for copy in to_ask]
        if self._transductive is not None:
            self._transductive.learn_one(x, y)
        if self._schedule.learns:
            self.adapter.teach(self.model, x, y, **kwargs)
            self.learned += 1

        alarms = []
        if pending is not None and self.serving is not None and pending.trial == self.serving.trial:
            region, machine = pending.region, self.serving.machine
            label = machine.read_label(region, y)
            alarms = self.serving.monitors.update(region, label, machine.update(region, label))
        groups = [group if pending is None else pending.region.group]
        for copy, prediction in asked:
            if prediction is not None:
                copy.machine.calibrate([prediction], [y], groups=groups)
                copy.scored += 1
        self._hand_over_if_ready()
        self._copy_if_due()
        return alarms

    def was_repeat(self, pending: PendingPrediction[RegionT]) -> bool:
        """Whether the monitors left out its label, just learned, as one of a run of identical records."""
        serving = self.serving
        return serving is not None and serving.trial == pending.trial and bool(serving.monitors.repeats)

    def _serve(self, copy: ModelCopy, prediction: Any, request: dict[str, Any]) -> PendingPrediction[RegionT]:
        if prediction is None:
            return PendingPrediction(self.adapter.warming_up(None, **request), None)
        return PendingPrediction(self.adapter.region(copy.machine, prediction, **request), copy.trial)

    def _to_ask(self, pending: PendingPrediction[RegionT] | None, late: bool) -> list[ModelCopy]:
        """The copies that must predict this example to score it, since `pending` is not theirs."""
        serving = self.serving
        if serving is None:
            return self.waiting
        if self._schedule.copies:
            has_it = pending is not None and pending.trial == serving.trial
            return self.waiting if has_it else [serving, *self.waiting]
        # A model that has learned since the event would look better now than it was then.
        moved_on = late and self._schedule.learns
        return [serving] if pending is None and not moved_on else []

    def _hand_over_if_ready(self) -> None:
        for index, copy in reversed(list(enumerate(self.waiting))):
            if copy.scored >= self._scores_wanted(copy) and self._has_every_warm_pool(copy):
                self.serving, self.waiting, self._transductive = copy, self.waiting[index + 1 :], None
                return

    def _scores_wanted(self, copy: ModelCopy) -> int:
        """The first copy serves as soon as it can. Later ones wait for a steadier pool."""
        least = self.adapter.scores_needed
        return least if self.serving is None else max(least, min(copy.trial // 2, STEADY * least))

    def _has_every_warm_pool(self, copy: ModelCopy) -> bool:
        """Whether each pool that is warm now is warm in the copy, or has been waited for long enough."""
        if self.serving is None or copy.scored >= max(copy.trial, STEADY * self.adapter.scores_needed):
            return True
        old, new = self.serving.machine, copy.machine
        # This is asked at every label. While the pool that was found last is still cold, no search is needed.
        if copy.cold_pool is None or new.is_warm(copy.cold_pool) or not old.is_warm(copy.cold_pool):
            copy.cold_pool = next(iter(old.warm_pools() - new.warm_pools()), None)
        return copy.cold_pool is None

    def _copy_if_due(self) -> None:
        if self._schedule.is_trial(self.learned):
            # River's `clone` would forget what the model has learned.
            self.waiting.append(ModelCopy(self.learned, deepcopy(self.model), self.adapter.make_monitored()))
