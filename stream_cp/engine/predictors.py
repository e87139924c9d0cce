"""The `Predictor` interface, by which the operator predicts and learns, and `Calibrated`, the usual one.

A region is a prediction set or interval. A confidence machine is an inductive conformal predictor.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, Protocol

from stream_cp.config.schema import Config
from stream_cp.conformal.alarms.monitors import Monitors, outcomes_of
from stream_cp.conformal.machines.base import ConfidenceMachine, Judgement
from stream_cp.conformal.machines.corrections import Corrections
from stream_cp.conformal.machines.planned import takes_plans
from stream_cp.conformal.machines.resets import Named, empty_pools, fill_empty_pools
from stream_cp.conformal.storage import Key, Saved
from stream_cp.counting.batches import Monitored
from stream_cp.counting.tables import Judged
from stream_cp.engine.entries import pack
from stream_cp.formats.records import Served
from stream_cp.kinds.base import Kind


class Predictor(Protocol):
    """Makes a region for each event, and learns from its label.

    `predict` gives a pending prediction: the region, with all that `learn` will need when the label comes.
    `predict` and `learn` may run a user's model or score function. Whatever they raise rejects the record.
    """

    @property
    def pending_type(self) -> Any:
        """The type of a pending prediction. The join stores it as msgpack."""

    @property
    def monitors(self) -> Monitors | None:
        """The drift and error monitors of the confidence machine in use. None until there is one."""

    @property
    def template(self) -> ConfidenceMachine[Any]:
        """A machine with this predictor's options and random draws, whose pools may be empty."""

    @property
    def corrections(self) -> Corrections:
        """Asked for only with `labels.revise_within`."""

    @property
    def can_answer_later(self) -> bool:
        """Whether the join could do without its answers, so that it can take a batch after the join."""

    @property
    def takes_plans(self) -> bool:
        """Whether it can, and its `template` then works on arrays, as calibrate.py says."""

    def predict(self, input: Any, group: str | None, time: float | None, /) -> Any: ...

    def region_of(self, pending: Any, /) -> Any: ...

    def with_region(self, pending: Any, region: Any, /) -> Any:
        """The same pending prediction, with that region in place of its own."""

    def machine_of(self, pending: Any, /) -> ConfidenceMachine[Any] | None:
        """The confidence machine that made this prediction's region, if it still serves."""

    def learn(self, pending: Any, label: Any, /) -> Judgement: ...

    def monitor(self, judged: Judged, /) -> Monitored:
        """Runs the monitors on a batch's labels."""

    def check_can_be_stored(self) -> None:
        """Raises what `save` would raise."""

    def save(self) -> Saved: ...

    def start_journal(self) -> None:
        """Starts recording changes, for the next `save_changes`."""

    def save_changes(self) -> Saved: ...

    def restore(self, saved: Saved) -> None: ...

    def save_for_warm_start(self) -> Saved:
        """The state that lets a new predictor give calibrated regions from its first event."""

    def warm_start(self, saved: Saved, /) -> int:
        """Fills the empty pools from such a state, and gives the number of scores added."""

    def empty_pools(self, groups: Named, labels: Named, /) -> dict[Key, int]:
        """As `conformal.resets.empty_pools`."""


class Calibrated:
    """The `Predictor` for predictions that come with events, or from a model that never changes.

    It is one confidence machine with its monitors. A pending prediction is just the region.
    """

    def __init__(self, kind: Kind[Any], config: Config) -> None:
        self.pending_type = kind.region_type
        self.machine = self.template = kind.new_machine()
        self.monitors = Monitors(self.machine, config.monitor.false_alarm_every)
        self._predict: Callable[..., Any] = self.machine.predict
        if kind.predict_options:
            self._predict = partial(self._predict, **kind.predict_options)
        # The decoder has checked each prediction, unless a model makes it or a user's function scores it.
        decoder_checks = not (config.model.factory or kind.has_score_function)
        self._predict_own: Callable[..., Any] = self._predict if decoder_checks else self._check_and_predict
        self.predict = self._predict_as_served if config.events.threshold else self._predict_own
        self.learn: Callable[[Any, Any], Judgement] = self.machine.update
        needs_answers = config.events.variant or config.labels.revise_within or config.events.threshold
        needs_answers = needs_answers or (kind.defers and config.labels.audit_fraction < 1)
        self.can_answer_later = decoder_checks and not needs_answers
        self.takes_plans = self.can_answer_later and takes_plans(self.machine) and not kind.predict_options
        self.corrections, self._revises = Corrections(self.machine), bool(config.labels.revise_within)

    def monitor(self, judged: Judged) -> Monitored:
        if not judged:
            return Monitored((), ())
        outcomes = outcomes_of(
            judged.regions, judged.labels, judged.judgements, judged.targets, judged.is_warm
        )
        return Monitored(self.monitors.update_many(outcomes), self.monitors.repeats)

    def region_of(self, pending: Any) -> Any:
        return pending

    def with_region(self, pending: Any, region: Any) -> Any:
        return region

    def machine_of(self, pending: Any) -> ConfidenceMachine[Any]:
        return self.machine

    def check_can_be_stored(self) -> None:
        """Scores can always be stored."""

    def save(self) -> Saved:
        saved = save_monitored(self.monitors)
        return _merged(saved, self.corrections.save()) if self._revises else saved

    def start_journal(self) -> None:
        self.save_changes()

    def save_changes(self) -> Saved:
        saved = _merged(self.machine.save_changes(), self.monitors.save_changes())
        return _merged(saved, self.corrections.save_changes()) if self._revises else saved

    def restore(self, saved: Saved) -> None:
        restore_monitored(self.monitors, saved)
        self.corrections.restore(saved)  # also if labels are no longer revised

    def save_for_warm_start(self) -> Saved:
        return Saved(self.machine.save().scores, {})

    def warm_start(self, saved: Saved) -> int:
        return fill_empty_pools(self.machine, saved.scores)

    def empty_pools(self, groups: Named, labels: Named) -> dict[Key, int]:
        return empty_pools(self.monitors, groups, labels)

    def _predict_as_served(self, input: Any, group: str | None, time: float | None) -> Any:
        if type(input) is not Served:
            return self._predict_own(input, group, time)
        return self.machine.at_threshold(self._predict_own(input.prediction, group, time), input.threshold)

    def _check_and_predict(self, prediction: Any, group: str | None, time: float | None) -> Any:
        region = self._predict(self.machine.read(prediction), group, time)
        pack(region)  # a region that the join could not store is refused before it is emitted
        return region


def save_monitored(monitors: Monitors) -> Saved:
    """The state of the monitors and of their machine."""
    return _merged(monitors.machine.save(), monitors.save())


def restore_monitored(monitors: Monitors, saved: Saved) -> None:
    monitors.machine.restore(saved)
    monitors.restore(saved)


def _merged(one: Saved, other: Saved) -> Saved:
    return Saved(one.scores | other.scores, one.notes | other.notes)
