"""What `ConformalClassifier` and `ConformalRegressor` share: River's conventions, and late labels."""

import logging
from collections import Counter, OrderedDict
from collections.abc import Callable, Hashable, Sequence
from copy import copy, deepcopy
from itertools import starmap
from typing import Any, ClassVar, Generic, NamedTuple, Self, get_args

from river import base

from stream_cp.conformal.alarms.monitors import AlarmKind
from stream_cp.conformal.calibrators.sharing import Lock, set_missing
from stream_cp.conformal.machines.base import ConfidenceMachine, RegionT, has_own_level, status_for
from stream_cp.conformal.mistakes import warn_of_late_setting
from stream_cp.conformal.storage import Key
from stream_cp.conformal.values import as_seconds, check_count
from stream_cp.estimators.recording import Recording, Snapshot
from stream_cp.estimators.shareable import ShareableEstimator
from stream_cp.estimators.transductive import copy_drawing_from, draw_from
from stream_cp.kinds.base import Kind
from stream_cp.models.adapters import ModelAdapter
from stream_cp.models.inductive import LearningMachine, PendingPrediction
from stream_cp.models.pipelines import last_step

log = logging.getLogger("stream_cp")

MAX_PENDING = 100_000
# So many of the ids that `max_pending` has pushed out are remembered.
_MOST_EXPIRED = 1_000_000
_ORPHANED = (
    "the label of event_id %r joins no pool: its event was never predicted, or has had its label (%d so far)"
)

# The keywords of `predict_one` that shape a region.
_REQUEST = frozenset({"confidence_level", "with_p_values"})
# These never reach the model. River's evaluation gives `learn_one` whatever it gave `predict_one`.
_PREDICTION_ONLY = _REQUEST | {"with_set", "with_interval"}
# Like the model and the calibration options, these arguments are read only at the start.
_FIXED = frozenset({"schedule", "transductive", "false_alarm_every"})


class _Unchanging(list[Any]):
    """Values that never change, which a deep copy may share: there can be 100,000. It pickles as a list."""

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        return list, (), None, iter(self)


class ConformalWrapper(base.Wrapper[Any], ShareableEstimator, Generic[RegionT]):
    """Keeps each prediction until its label comes, and counts the outcomes.

    A new private name begins with `_cp_`, so that it cannot clash with one of a user's subclass.
    """

    _cp_models = ("classifier", "regressor")
    _cp_private = ("_machine", "_pending", "_latest", "_tally")
    _cp_adapter_type: ClassVar[type[ModelAdapter[Any]]]
    _model_name: ClassVar[str]
    _model_type: ClassVar[type[Any]]
    _region_keyword: ClassVar[str]
    _cp_defaults: ClassVar[dict[str, Any]]  # of the calibration options

    schedule: str | Sequence[int]
    max_pending: int
    sharpen: bool
    false_alarm_every: float
    _machine: LearningMachine[RegionT]
    _pending: OrderedDict[Hashable, PendingPrediction[RegionT]]
    # The ids that `max_pending` has pushed out, and the number of those that a pickle came without.
    _cp_expired: OrderedDict[Hashable, None]
    _cp_nameless = 0
    _latest: tuple[Any, PendingPrediction[RegionT]] | None
    # Keyed by the names and labels of the Prometheus counters.
    _tally: Counter[tuple[str, ...]]
    # None until the estimator is exported.
    _cp_recording: Recording | None = None

    def __setattr__(self, name: str, value: Any) -> None:
        is_fixed = name in self._cp_defaults or name in _FIXED or name == self._model_name
        if is_fixed and hasattr(self, "_machine") and hasattr(self, name):
            warn_of_late_setting(self, name, value)
        super().__setattr__(name, value)

    def _cp_save(self) -> dict[str, Any]:
        latest = self._latest
        return super()._cp_save() | {
            **self._machine.save(),
            "event_ids": [*self._pending],
            "pending": _Unchanging((each.region, each.trial) for each in self._pending.values()),
            "latest": latest and (latest[0], latest[1].region, latest[1].trial),
            "tally": dict(self._tally),
            "expired": (_Unchanging(self._cp_expired), self._cp_nameless),
        }

    def _cp_restore(self, saved: dict[str, Any]) -> None:
        super()._cp_restore(saved)
        set_missing(self, self._cp_defaults)
        adapter, latest = self._cp_adapter_type(**saved["options"]), saved["latest"]
        self._machine = LearningMachine(None, adapter, saved["schedule"])
        self._machine.restore(saved)
        if self._machine.transductive is not None:
            draw_from(self._machine.transductive, adapter.draws[0])
        self._pending = OrderedDict(
            zip(saved["event_ids"], starmap(PendingPrediction, saved["pending"]), strict=True)
        )
        self._latest = latest and (latest[0], PendingPrediction(*latest[1:]))
        self._tally = Counter(saved["tally"])
        expired, self._cp_nameless = saved.get("expired", ((), self.expired))
        self._cp_expired = OrderedDict.fromkeys(expired)

    def _start(self, transductive: Any = None) -> None:
        """Checks the arguments, and builds all that follows from them."""
        model = self._wrapped_model
        if not isinstance(last_step(model), self._model_type):
            raise TypeError(
                f"{self._model_name} must be a River {self._model_name}, or a pipeline that ends in one, "
                f"not {model if isinstance(model, type | base.Base) else type(model).__name__}"
            )
        check_count(self.max_pending, "max_pending")
        options = {name: getattr(self, name) for name in (*self._cp_defaults, "false_alarm_every")}
        if options["pac_risk"] is not None and str(self.schedule) == "continuous":
            raise ValueError(
                'pac_risk needs a fixed model, and schedule="continuous" never fixes one: choose one'
            )
        adapter = self._cp_adapter_type(**options)
        adapter.warn_if_never_warm()
        if transductive is not None:
            transductive = copy_drawing_from(transductive, adapter.draws[0])
        # A frozen model is copied, so that its owner can go on training it.
        self._machine = LearningMachine(
            deepcopy(model) if self._frozen else model, adapter, self.schedule, transductive
        )
        self._cp_lock = Lock()
        self._pending, self._cp_expired = OrderedDict(), OrderedDict()
        self._latest = None
        self._tally = Counter()
        self._cp_recording = None

    @property
    def expired(self) -> int:
        """The number of predictions that `max_pending` pushed out before their label came."""
        return self._tally["expired",]

    @property
    def orphaned(self) -> int:
        """The number of labels that joined no pool, since no prediction waited under their `event_id`."""
        return self._tally["labels", "orphaned"]

    @property
    def alarms(self) -> dict[str, int]:
        """The number of alarms of each monitor. Their messages go to the "stream_cp" logger."""
        return {kind: self._tally["alarms", kind] for kind in get_args(AlarmKind)}

    @property
    def _wrapped_model(self) -> Any:
        return getattr(self, self._model_name)

    @property
    def _frozen(self) -> bool:
        return isinstance(self.schedule, str) and self.schedule == "frozen"

    def learn_one(
        self, x: Any, y: Any, *, event_id: Hashable = None, group: Hashable = None, **kwargs: Any
    ) -> None:
        """Calibrate on an example, and teach it to the model.

        A late label needs the `event_id` of its prediction. Other keywords, like `w`, go to the model.
        """
        kwargs = {name: value for name, value in kwargs.items() if name not in _PREDICTION_ONLY}
        self._cp_take_time(kwargs)
        with self._cp_lock:
            self._cp_learn(x, y, event_id, group, kwargs)

    def _cp_learn(self, x: Any, y: Any, event_id: Hashable, group: Hashable, kwargs: dict[str, Any]) -> None:
        pending = self._cp_latest_pending(x) if event_id is None else self._pending.get(event_id)
        is_late = event_id is not None
        is_unknown = is_late and pending is None and event_id not in self._cp_expired
        is_orphan = is_unknown and not self._cp_nameless
        alarms = self._machine.learn(x, y, pending, late=is_late, scores=not is_orphan, group=group, **kwargs)
        self._cp_expired.pop(event_id, None)
        if is_unknown and not is_orphan:
            self._cp_nameless -= 1
        elif is_orphan:
            self._tally["labels", "orphaned"] += 1
            if self.orphaned.bit_count() == 1:
                log.warning(_ORPHANED, event_id, self.orphaned)
        if event_id is None:
            self._latest = None
        self._pending.pop(event_id, None)
        if recording := self._cp_recording:
            recording.note_label(alarms)
        if pending is not None and not has_own_level(region := pending.region):
            covered, status = y in region, status_for(region, y)
            self._tally["outcomes", status, "covered" if covered else "missed"] += 1
            if recording:
                repeat = self._machine.was_repeat(pending)
                recording.add_outcome(event_id, region, y, covered, status, repeat=repeat)
        for alarm in alarms:
            self._tally["alarms", alarm.kind] += 1
            if self._tally["alarms", alarm.kind].bit_count() == 1:  # a lasting drift would flood the log
                log.warning("%s", alarm.message)

    def clone(self, new_params: dict[str, Any] | None = None, include_attributes: bool = False) -> Self:
        """As in River, except that a frozen model stays trained: its clone could never learn again."""
        params = dict(new_params or {})
        if include_attributes:
            return super().clone(params, include_attributes)
        unchanged = self._get_params()[self._model_name]
        stays_frozen = self._frozen and params.get("schedule", "frozen") == "frozen"
        if stays_frozen and params.get(self._model_name, unchanged) == unchanged:
            params[self._model_name] = self._machine.given_model
        return super().clone(params)

    def _region(self, x: Any, event_id: Hashable, group: Hashable, request: dict[str, Any]) -> RegionT:
        if unknown := request.keys() - _REQUEST - {"time"}:
            raise TypeError(f"a region takes no keyword {min(unknown)!r}: the model is given x alone")
        if request.get("time") is not None:
            request["time"] = as_seconds(request["time"])
        pending = self._machine.predict(x, group=group, **request)
        # A region at a level of its own does not displace the region that the label will be judged against.
        own_level = "confidence_level" in request
        if own_level:
            self._machine.adapter.warn_if_never_warm(request["confidence_level"])
        self._tally["predictions", pending.region.status] += not own_level
        if self._cp_recording and not own_level:
            again = self._cp_is_asked_again(x, event_id, group)
            self._cp_recording.add_region(event_id, pending.region, asked_again=again)
        if event_id is None:
            if not own_level or self._cp_latest_pending(x) is None:
                self._latest = copy(x), pending
        elif not own_level or event_id not in self._pending:
            self._keep(event_id, pending)
        return pending.region

    def _live_model(self, x: Any, event_id: Hashable, group: Hashable, kwargs: dict[str, Any]) -> Any:
        """The model that is still learning, for a point prediction.

        Its label is scored too, so an event with an id gets a region.
        """
        if misplaced := kwargs.keys() & _PREDICTION_ONLY:  # many River models would drop it without a word
            raise TypeError(f"a point prediction takes no {min(misplaced)}: pass {self._region_keyword}=True")
        time = self._cp_take_time(kwargs)
        if event_id is not None and event_id not in self._pending:
            self._region(x, event_id, group, {"time": time})
        return self._machine.given_model

    def _cp_take_time(self, kwargs: dict[str, Any]) -> Any:
        """Takes `time` out of a model's keywords, with `sharpen`. Otherwise that keyword is the model's."""
        return kwargs.pop("time", None) if self.sharpen else None

    def _keep(self, event_id: Hashable, pending: PendingPrediction[RegionT]) -> None:
        self._pending[event_id] = pending
        if len(self._pending) > self.max_pending:
            oldest, _ = self._pending.popitem(last=False)
            self._tally["expired",] += 1
            self._cp_expired[oldest] = None
            if len(self._cp_expired) > _MOST_EXPIRED:
                self._cp_expired.popitem(last=False)
            if self._cp_recording:
                self._cp_recording.expire(oldest)

    def _cp_is_asked_again(self, x: Any, event_id: Hashable, group: Hashable) -> bool:
        """Whether this event already has a region that waits to be judged."""
        earlier = self._cp_latest_pending(x) if event_id is None else self._pending.get(event_id)
        if earlier is None or has_own_level(earlier.region):
            return False
        return event_id is not None or earlier.region.group == group

    def _cp_latest_pending(self, x: Any) -> PendingPrediction[RegionT] | None:
        try:
            return self._latest[1] if self._latest is not None and self._latest[0] == x else None
        except ValueError:  # features that are arrays do not compare to one truth value
            return None


# What `export_metrics` needs. It is a function so that it stays out of the estimators' public methods.

MakeKind = Callable[[ConfidenceMachine[Any]], Kind[Any]]


class Figures(NamedTuple):
    """What an estimator holds now. `template` is an empty confidence machine with its options."""

    template: ConfidenceMachine[Any]
    # Whether its model is frozen, or None for a calibrator, which has none.
    frozen: bool | None
    pending: int
    pool_size: int
    adapting: frozenset[Key]
    recorded: Snapshot


def figures_of(model: ConformalWrapper[Any], make_kind: MakeKind) -> Figures:
    """The first call starts the estimator's recording, for which `make_kind` is given its template."""
    with model._cp_lock:
        machine, template = model._machine, model._machine.adapter.template
        if model._cp_recording is None:
            model._cp_recording = Recording(
                make_kind(template),
                lambda: machine.serving.machine if machine.serving else None,
                model._tally,
            )
        serving, recorded = (
            machine.serving.machine if machine.serving else template,
            model._cp_recording.snapshot(),
        )
        adapting = frozenset(serving.adapting)
        return Figures(template, model._frozen, len(model._pending), serving.pool_size, adapting, recorded)
