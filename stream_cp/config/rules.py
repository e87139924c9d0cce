"""The checks across keys that need more than one section, or the task's kind.

Loading a config runs all that can be run without its records, its model or the user's own code.
"""

from math import inf
from typing import Any

from stream_cp.config.durations import span
from stream_cp.config.kind import kind_for
from stream_cp.config.schema import Config
from stream_cp.conformal.machines.thresholds import NO_THRESHOLDS_WITH_SHARPEN
from stream_cp.errors import UsageError
from stream_cp.kinds.base import Kind


def check(config: Config) -> None:
    """Raises ValueError or `UsageError` for keys that cannot go together."""
    labels = config.labels
    if labels.mature_after is not None:
        by_unit = [
            (span("", labels.mature_after, timed=each), span("", labels.wait, timed=each))
            for each in (True, False)
        ]
        if all(maturity > wait or maturity == inf for maturity, wait in by_unit):
            _check_spans(config, timed=True)
    if ":" not in (config.calibration.score or ""):  # a user's function is imported only where it runs
        _check_with_kind(config, kind_for(config))


def check_in_use(config: Config, kind: Kind[Any], *, timed: bool, learns: bool) -> None:
    """The rest, once it is known whether records have times, and whether a hosted model `learns`."""
    _check_with_kind(config, kind, learns=learns)
    _check_spans(config, timed=timed)
    if not timed and (by_time := {*config.monitor.slice_paths} - {*config.monitor.slice_fields}):
        raise UsageError(f"monitor.slices has {min(by_time)}, which needs times: set events.time")
    if learns and config.labels.revise_within:
        raise ValueError(
            "labels.revise_within cannot correct a model that learns, which forgets no label:"
            ' send predictions, or host a trained model with model.schedule = "frozen"'
        )


def idle_settings(config: Config, *, timed: bool) -> list[str]:
    """A notice for each key that is set, but has no effect without another."""
    needs: dict[str, str] = {}
    if not config.events.groups:
        needs |= dict.fromkeys(["calibration.fallback", "calibration.max_groups"], "events.group is not set")
    if not config.model.factory:
        needs |= dict.fromkeys(["model.schedule", "model.secret"], "model.factory is not set")
    for name in ("wait", "revise_within"):
        if (value := getattr(config.labels, name)) and span(name, value, timed=timed) == inf:
            needs[f"labels.{name}"] = "events have no time: set events.time, or give it as a number of rows"
    return [
        f"{key} {'sets no limit' if key.startswith('labels.') else 'has no effect'}, since {needs[key]}"
        for key in config.changed_keys(*needs)
    ]


def why_no_thresholds(config: Config, kind: Kind[Any], *, learns: bool) -> str | None:
    """Why a threshold is not enough for a service to make this job's regions, if it is not."""
    if learns:
        return "a threshold is of no use without the model, which learns inside the worker"
    if kind.template.is_sharpened:
        return NO_THRESHOLDS_WITH_SHARPEN
    if not kind.template.draws_at_random:
        return None
    cause = "calibration.smoothed" if config.calibration.smoothed else "this calibration.score"
    return f"no threshold gives regions that depend on a random draw, as they do with {cause}"


def _check_with_kind(config: Config, kind: Kind[Any], *, learns: bool = False) -> None:
    asking = {"events.threshold": config.events.threshold, "output.thresholds": config.output.thresholds}
    for key in filter(asking.get, asking):
        if cause := why_no_thresholds(config, kind, learns=learns):
            raise ValueError(f"{key} is set, but {cause}")
    if config.labels.default is not None:
        try:
            default = kind.read_label(config.labels.default)
            if kind.label_is_a_class and config.events.classes:
                kind.match_label(default, [*map(kind.read_label, config.events.classes)])
        except ValueError as error:
            raise ValueError(f"labels.default: {error}") from None


def _check_spans(config: Config, *, timed: bool) -> None:
    if config.labels.mature_after is None:
        return
    maturity = span("mature_after", config.labels.mature_after, timed=timed)
    if maturity == inf:
        raise UsageError("labels.mature_after is a duration: set events.time, or give it as a number of rows")
    if maturity > span("wait", config.labels.wait, timed=timed):
        raise UsageError("labels.mature_after is longer than labels.wait: set labels.wait no lower")
