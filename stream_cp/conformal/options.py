"""The calibration options, each declared once: its type, default, check and meaning.

The calibrators and the River estimators take these fields as their constructors' arguments, and the
config's `[calibration]` section is made from them. To add an option, declare it in the class for the kinds of
region that it applies to, and read it from `machine.options` where it is needed. Options that constrain each
other are checked together in pool_settings.py.
"""

# ruff: noqa: RUF009 (`option` returns a dataclass field)

from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, fields
from fractions import Fraction
from functools import partial
from typing import Annotated, Any, ClassVar, Literal, TypeVar, get_args

import numpy as np
from msgspec import Meta

from stream_cp.conformal.values import as_limits, as_share, check_choice, check_count, check_distinct

FREEZE_AFTER = 10_000_000
MAX_GROUPS = 1_000

Share = float | Fraction
Score = str | Callable[[Any, Any], float]

# The options' types in the config, where TOML allows fewer values than Python.
Count = Annotated[int, Meta(ge=1, le=2**62)]
Text = Annotated[str, Meta(min_length=1)]
_Adapt = Literal["on_drift", "off", "auto", "aci"]
_Side = Literal["both", "upper", "lower"]

T = TypeVar("T")


def option(
    *, default: T, meaning: str, config: Any = None, check: Callable[[Any, str], object] | None = None
) -> T:
    """Declares an option.

    `config` is its type in the config, or None if the `[calibration]` section does not have it. `check` gets
    the value and the option's name, and raises ValueError. It is not asked about a default of None.
    """
    return field(default=default, metadata={"meaning": meaning, "config": config, "check": check})


def _one_of(choices: Any) -> Callable[[Any, str], None]:
    return partial(check_choice, choices=get_args(choices))


def _check_step(step: Any, name: str) -> None:
    if not isinstance(step, Share) or not 0 < step < 1:
        raise ValueError(f"{name} must be a number between 0 and 1, such as 0.005, not {step!r}")


@dataclass(eq=False, repr=False)
class AnyOptions:
    """The base of every kind's options."""

    def __post_init__(self) -> None:
        """NumPy's integers become Python's, which do not overflow, and can be stored."""
        for each in fields(self):
            if isinstance(value := getattr(self, each.name), (np.integer, np.bool_)):
                setattr(self, each.name, value.item())


@dataclass(kw_only=True, eq=False, repr=False)
class SharedOptions(AnyOptions):
    """The options of every conformal kind: how pools keep scores, and how thresholds follow from them."""

    smoothed: bool = option(
        default=False, meaning="break ties at random, for an exact error rate", config=bool
    )
    seed: int = option(default=0, meaning="seeds the random draws", config=int)
    freeze_after: int = option(
        default=FREEZE_AFTER, meaning="a pool stops growing at this size", config=Count, check=check_count
    )
    pac_risk: Share | None = option(
        default=None,
        meaning="the share of frozen pools that may truly miss more than the target",
        config=Annotated[float, Meta(gt=0, lt=1)] | None,
        check=as_share,
    )
    window_size: int | None = option(
        default=None, meaning="a pool keeps only its latest scores", config=Count | None, check=check_count
    )
    adapt: str | None = option(
        default=None,
        meaning="when a pool steers its long-run error rate to the target",
        config=_Adapt | None,
        check=_one_of(_Adapt),
    )
    step: float | None = option(
        default=None,
        meaning="how far one label moves the level under `aci`",
        config=float | None,
        check=_check_step,
    )
    fallback: bool = option(
        default=False, meaning="serve a group from a shared pool until its own is warm", config=bool
    )
    max_groups: int = option(
        default=MAX_GROUPS,
        meaning="groups with pools of their own",
        config=Annotated[int, Meta(ge=1, le=100_000)],
        check=check_count,
    )


_LEVEL: dict[str, Any] = {"meaning": "the share of labels to cover", "config": float | dict[str, float]}
_SCORE: dict[str, Any] = {"meaning": "the nonconformity score", "config": Text | None}
_CLASSES: dict[str, Any] = {
    "meaning": "classes to list even where a prediction omits them, and the order of a list",
    "check": check_distinct,
}


@dataclass(kw_only=True, eq=False, repr=False)
class _OneLabel:
    """The options of sets and intervals, which are made to hold one true label."""

    never_empty: bool = option(
        default=False, meaning="give the best guess in place of an empty region", config=bool
    )
    sharpen: bool = option(
        default=False, meaning="learn from the stream's errors how to make regions smaller", config=bool
    )


@dataclass(kw_only=True, eq=False, repr=False)
class _OneLevel:
    """The level, for a kind that has one for all labels."""

    confidence_level: Share = field(default=0.95, kw_only=False, metadata=_LEVEL)


@dataclass(kw_only=True, eq=False, repr=False)
class _SetsOnly:
    """The options that only sets have, or that have a type or default of their own for sets."""

    confidence_level: Share | Mapping[Any, Share] = field(default=0.95, kw_only=False, metadata=_LEVEL)
    classes: Iterable[Hashable] | None = option(default=None, **_CLASSES)
    score: Score = option(default="lac", **_SCORE)
    by_label: bool = option(default=False, meaning="a pool for each class", config=bool)


@dataclass(kw_only=True, eq=False, repr=False)
class _IntervalsOnly(_OneLevel):
    """The options that only intervals have, or that have a type or default of their own for intervals."""

    score: Score = option(default="absolute", **_SCORE)
    side: str = option(
        default="both",
        meaning="`upper` or `lower` gives that bound alone",
        config=_Side,
        check=_one_of(_Side),
    )
    clip: Sequence[float | None] | None = option(
        default=None,
        meaning="the least and greatest possible label",
        config=tuple[float, float] | None,
        check=as_limits,
    )
    integer: bool = option(
        default=False, meaning="labels are whole numbers, so ends and quantiles are too", config=bool
    )


# A dataclass takes the fields of its last base first, so a kind's own options lead in its signature.


@dataclass(eq=False, repr=False)
class SetOptions(SharedOptions, _OneLabel, _SetsOnly):
    """All the options of prediction sets."""


@dataclass(eq=False, repr=False)
class IntervalOptions(SharedOptions, _OneLabel, _IntervalsOnly):
    """All the options of prediction intervals."""


@dataclass(eq=False, repr=False)
class AnomalyOptions(SharedOptions, _OneLevel):
    """All the options of anomaly flags."""


@dataclass(kw_only=True, eq=False, repr=False)
class MultiLabelOptions(SharedOptions, _OneLevel):
    """All the options of sets for several labels."""

    classes: Iterable[Hashable] | None = option(default=None, **_CLASSES)


def _check_audit(share: Any, name: str) -> None:
    if isinstance(share, bool) or not isinstance(share, (int, float, Fraction)) or not 1e-6 <= share <= 1:
        raise ValueError(
            f"{name} must be a share of at most 1 and at least 0.000001, such as 0.2, not {share!r}"
        )


def _check_recall(levels: Any, name: str) -> None:
    if not isinstance(levels, Mapping):
        raise ValueError(f"{name} must map classes to levels, as in {{'fraud': 0.95}}, not be {levels!r}")
    for label, level in levels.items():
        as_share(level, f"the {name} of {label!r}")


def _as_in(options: type, name: str) -> Any:
    """Declares an option that another class has."""
    (own,) = (each for each in fields(options) if each.name == name)
    return field(default=own.default, metadata=own.metadata)


@dataclass(kw_only=True, eq=False, repr=False)
class DecisionOptions(AnyOptions):
    """All the options of decisions. A gate steers itself and a cold pool defers, so few others apply."""

    confidence_level: Share | Mapping[Any, Share] = field(default=0.95, kw_only=False, metadata=_LEVEL)
    audit_fraction: Share = field(
        default=1.0,
        kw_only=False,
        metadata={
            "meaning": "the share of decisions that are reviewed",
            "config": None,
            "check": _check_audit,
        },
    )
    classes: Iterable[Hashable] | None = option(default=None, **_CLASSES)
    by_label: bool = _as_in(_SetsOnly, "by_label")
    recall: Mapping[Any, Share] | None = option(
        default=None,
        meaning="the share of a class that is deferred or rightly decided",
        config=dict[str, float] | None,
        check=_check_recall,
    )
    pac_risk: Share | None = _as_in(SharedOptions, "pac_risk")
    window_size: int | None = _as_in(SharedOptions, "window_size")
    seed: int = _as_in(SharedOptions, "seed")
    max_groups: int = _as_in(SharedOptions, "max_groups")

    smoothed: ClassVar[bool] = False
    fallback: ClassVar[bool] = False


ConformalOptions = SetOptions | IntervalOptions | AnomalyOptions | MultiLabelOptions
Options = ConformalOptions | DecisionOptions


def names_of(options: type[AnyOptions]) -> tuple[str, ...]:
    return tuple(each.name for each in fields(options))


def defaults_of(options: type[AnyOptions]) -> dict[str, Any]:
    """Each option's default. A pickle that is older than an option gets this."""
    return {each.name: each.default for each in fields(options)}


def config_keys() -> list[tuple[str, Any, Any]]:
    """The name, type and default of each key of `[calibration]`. A default that differs by task is None."""
    keys: dict[str, tuple[str, Any, Any]] = {}
    for kind in get_args(Options):
        for each in fields(kind):
            if config_type := each.metadata["config"]:
                agreed = each.name not in keys or keys[each.name][2] == each.default
                keys[each.name] = each.name, config_type, each.default if agreed else None
    return list(keys.values())


def check_each(options: AnyOptions) -> None:
    """Runs the check that each option declares."""
    for each in fields(options):
        value, check = getattr(options, each.name), each.metadata.get("check")
        if check and not (value is None and each.default is None):
            check(value, each.name)
