"""Checks that stored state fits the config.

Stored scores and times mean something only under the settings that they were made with, such as the score
function. Each save records those settings. Some may change with a reset of every pool, and the rest never.
"""

from collections.abc import Mapping
from typing import NamedTuple

from stream_cp.conformal.scores.intervals import SCALED_SCORES
from stream_cp.engine.operator import Operator
from stream_cp.formats.predictions import ALL_FIELDS
from stream_cp.state.frames import StateError

# These settings may be turned off at any time. They keep biased labels out of the calibration scores, and
# cannot remove the bias from scores that are already stored.
AGAINST_BIAS = {"labels.audit_fraction", "labels.mature_after", "labels.default"}
# This may be turned on at any time. Turned off, it would leave the scores of corrected probabilities behind.
SHARPENED = "sharpen"
_CHANGE_WITH_A_RESET = {
    SHARPENED,
    "score",
    "side",
    "by_label",
    "events.group",
    "model.factory",
    *AGAINST_BIAS,
}
# For these scores a model that learns has other parts, which the stored one would lack.
_SHAPE_THE_MODEL = {*SCALED_SCORES, "cqr"}
# Whether a record's top-level fields are its features. A resumed replay reads this, and it is never compared.
FLAT = "flat"
_NOT_SET = "(not set)"


class Change(NamedTuple):
    """A setting that differs between the stored state and the config."""

    name: str
    then: str
    now: str

    def __str__(self) -> str:
        return f"was made with {self.name} = {self.then}, but the config has {self.now}"


def made_under(operator: Operator) -> dict[str, str]:
    """The config's settings that state is made under, as text to store with it.

    Unset ones are left out, so that state saved before a setting existed still loads.
    """
    config, learner = operator.config, operator.learner
    settings = {
        "task": config.task,
        "score": config.calibration.score or operator.kind.default_score,
        "time": "timestamps" if operator.timed else "rows",
        "by_label": config.calibration.by_label and "true",
        "side": config.calibration.side != "both" and config.calibration.side,
        SHARPENED: config.calibration.sharpen and operator.kind.predicts_classes and "true",
        "events.group": ", ".join(config.events.groups),
        "events.variant": config.events.variant and "a path",
        "events.classes": learner and ", ".join(learner.classes),
        FLAT: config.events.features == ALL_FIELDS and "true",
        "labels.audit_fraction": config.labels.audit_fraction < 1 and not operator.kind.defers and "a sample",
        "labels.mature_after": config.labels.mature_after is not None and "an age",
        "labels.default": config.labels.default is not None and "a label",
        "model.factory": config.model.factory,
        "model.schedule": learner and ("continuous" if config.model.schedule == "continuous" else "trials"),
    }
    return {name: value for name, value in settings.items() if isinstance(value, str) and value}


def changes(stored: Mapping[str, str], operator: Operator) -> list[Change]:
    """The changes that need a reset of every pool. Raises `StateError` for one that no reset allows."""
    current = made_under(operator)
    found = [
        Change(name, stored.get(name, _NOT_SET), current.get(name, _NOT_SET))
        for name in {**current, **stored}
        if stored.get(name) != current.get(name) and name != FLAT
        if name in current or name not in AGAINST_BIAS
        if name in stored or name != SHARPENED
    ]
    learns = "model.schedule" in {**current, **stored}
    for change in found:
        of_model = change.name == "model.factory" or (change.name == "score" and _SHAPE_THE_MODEL & {*change})
        if change.name not in _CHANGE_WITH_A_RESET or (learns and of_model):
            raise StateError(str(change))
    return found


def dropped(stored: Mapping[str, str], operator: Operator) -> list[Change]:
    """The settings against bias that the config has turned off, which needs no reset."""
    gone = AGAINST_BIAS - made_under(operator).keys()
    return [Change(name, then, _NOT_SET) for name, then in stored.items() if name in gone]
