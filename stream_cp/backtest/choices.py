"""The choices of settings that a comparison tries: every combination of the values given for each key."""

import json
from collections.abc import Iterable, Mapping
from itertools import product
from math import prod
from typing import Any, NamedTuple

from stream_cp.backtest.notices import Say
from stream_cp.config import loading
from stream_cp.config.schema import Config
from stream_cp.conformal.values import plain
from stream_cp.engine.operator import Operator
from stream_cp.errors import UsageError
from stream_cp.kinds import KINDS

MAX_CHOICES = 64
_SHARPEN = "calibration.sharpen"
# Only these keys may differ. The rest say how the one input is read, or play no part in a backtest.
_MAY_DIFFER = (
    *("calibration.", "monitor.", "model.factory", "model.schedule"),
    *("events.group", "events.prediction", "events.features", "events.classes"),
    *("labels.wait", "labels.max_", "labels.audit_fraction", "labels.mature_after"),
)


class Choice(NamedTuple):
    """The value of each key that is tried, where None is its default, and the config that they make."""

    settings: dict[str, Any]
    config: Config


def combinations(
    base: Mapping[str, Any], tried: Mapping[str, Iterable[Any]] | None, say: Say
) -> list[Choice]:
    """The choices to try.

    A combination that cannot work is left out with a notice. A value that works in none is an error.
    """
    found, refused = [], []
    for settings in _grid(tried) if tried else _by_default(base):
        try:
            config = loading.from_settings({**base, **loading.settings(settings)})
            Operator(config, timed=config.events.time is not None)  # some settings clash only here
            found.append(Choice(settings, config))
        except UsageError as error:
            refused.append((settings, f"{described(settings)}: {error}"))
    for settings, reason in refused:
        works_in_none = not all(
            any(each.settings[key] == settings[key] for each in found) for key in settings
        )
        if works_in_none and (tried or len(found) < 2):
            raise UsageError(reason)
    for _, reason in refused:
        say(f"left out {reason}")
    return found


def described(settings: Mapping[str, Any]) -> str:
    return ", ".join(f"{key} = {shown(value)}" for key, value in settings.items())


def shown(value: Any) -> str:
    return (
        "none"
        if value is None
        else value
        if isinstance(value, str)
        else json.dumps(value, ensure_ascii=False)
    )


def _by_default(base: Mapping[str, Any]) -> list[dict[str, Any]]:
    """Adapting never, on drift and always, and `sharpen` if the task has it. A config may rule some out."""
    if base.get("task") == "decision":  # which steers itself, over a window of labels
        return [{"calibration.window_size": size} for size in (None, 1_000, 100_000)]
    adapting = [{"calibration.adapt": adapt} for adapt in ("off", "on_drift", "auto")]
    if (kind := KINDS.get(str(base.get("task")))) is None or _SHARPEN not in kind.config_keys():
        return adapting
    return [*(each | {_SHARPEN: False} for each in adapting), adapting[-1] | {_SHARPEN: True}]


def _grid(tried: Mapping[str, Iterable[Any]]) -> list[dict[str, Any]]:
    values = {key: _listed(key, given) for key, given in tried.items()}
    if (count := prod(map(len, values.values()))) > MAX_CHOICES:
        raise UsageError(f"these settings make {count:,} choices, and the limit is {MAX_CHOICES}: try fewer")
    return [dict(zip(values, combination, strict=True)) for combination in product(*values.values())]


def _listed(key: str, values: Iterable[Any]) -> list[Any]:
    loading.check_key(key)
    if not key.startswith(_MAY_DIFFER):
        raise UsageError(f"{key} cannot differ between choices: set it in the config")
    if isinstance(values, (str, Mapping)) or not isinstance(values, Iterable) or not (listed := [*values]):
        raise UsageError(f"give a list of the values to try for {key}, not {values!r}")
    return [*map(plain, listed)]
