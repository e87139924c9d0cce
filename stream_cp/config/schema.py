"""The keys of the config, with their types and defaults. docs/configuration.md says what each one does."""

from typing import TYPE_CHECKING, Annotated, Any, Literal

from msgspec import Meta, defstruct, field, structs

from stream_cp.config.durations import span
from stream_cp.config.kafka import Kafka
from stream_cp.config.resets import Reset, check_resets
from stream_cp.config.section import Section, Topic
from stream_cp.config.state import State
from stream_cp.config.time_formats import check_time_format
from stream_cp.conformal import mistakes
from stream_cp.conformal.alarms.evidence import FALSE_ALARM_EVERY
from stream_cp.conformal.options import Count, Text, config_keys
from stream_cp.conformal.rule import Level
from stream_cp.conformal.scores.intervals import count_tails
from stream_cp.counting.batches import BY_TIME
from stream_cp.kinds import KINDS

FieldPath = Annotated[str, Meta(pattern=r"^(@key\Z|@key\.|@headers\.|[^@])")]
IdPaths = FieldPath | Annotated[tuple[FieldPath, ...], Meta(min_length=1)]
SlicePath = Annotated[str, Meta(pattern=r"^(@hour\Z|@weekday\Z|@key\Z|@key\.|@headers\.|[^@])")]
ColumnType = Annotated[str, Meta(pattern=r"^(text|numeric\([0-9]{1,4}(, ?-?[0-9]{1,3})?\))\Z")]
# What a Protobuf field means when it is left off the wire.
Zero = Literal["zero", "unset"]
MAX_SLICE_PATHS, MAX_KEPT_PATHS, MAX_VARIANTS, MAX_QUANTILES = 10, 50, 50, 100
_USUAL_MAX_VARIANTS = 10
LATEST_IDS = 100_000
if TYPE_CHECKING:
    TaskName = str
else:
    TaskName = Literal[*KINDS]


_CalibrationKeys: Any = defstruct("_CalibrationKeys", config_keys(), bases=(Section,), frozen=True)


def _as_tuple(paths: str | tuple[str, ...]) -> tuple[str, ...]:
    """The value of a key that takes one path or a list of them."""
    return (paths,) if isinstance(paths, str) else paths


class Calibration(_CalibrationKeys, frozen=True):  # type: ignore[call-arg, misc]
    """`[calibration]`: a key for each option in conformal/options.py."""

    def __post_init__(self) -> None:
        given = self.confidence_level
        levels = given.values() if isinstance(given, dict) else [given]
        needed = max((Level(level).scores_needed for level in levels), default=0)
        if self.freeze_after < needed:
            raise ValueError(
                f"freeze_after = {self.freeze_after} would leave every region warming up:"
                f" a confidence_level of {self.confidence_level} needs {needed} scores"
            )
        # Two tails need a larger pool. Such a config has always been accepted, so this only warns.
        tails = count_tails(self.score, self.side)
        needed = max((Level(level).per_tail(tails).scores_needed for level in levels), default=0)
        if self.freeze_after < needed:
            mistakes.warn(mistakes.never_warm("calibration.freeze_after", self.freeze_after, given, needed))


class Monitor(Section, frozen=True):
    """`[monitor]`: how seldom a monitor may raise a false alarm, and the slices to count coverage by."""

    false_alarm_every: Annotated[float, Meta(gt=1, le=1e300)] = FALSE_ALARM_EVERY
    slices: SlicePath | Annotated[tuple[SlicePath, ...], Meta(max_length=MAX_SLICE_PATHS)] = ()

    @property
    def slice_paths(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(_as_tuple(self.slices)))

    @property
    def slice_fields(self) -> list[str]:
        """The slices that are read from a record, and not worked out from its time."""
        return [path for path in self.slice_paths if path not in BY_TIME]


class Events(Section, frozen=True):
    """`[events]`: where events come from, and the paths of their fields."""

    topic: Topic | None = None
    id: IdPaths = "id"
    prediction: Text | Annotated[dict[str, Text], Meta(min_length=1)] = "prediction"
    features: Text | Annotated[tuple[Text, ...], Meta(min_length=1)] = "features"
    label: FieldPath = "label"
    time: FieldPath | None = None
    time_format: Text | None = None
    decoder: Text | None = None
    protobuf_zero: dict[Literal["id", "prediction", "label", "time", "threshold"], Zero] = field(
        default_factory=dict
    )
    column_types: dict[str, ColumnType] = field(default_factory=dict)
    classes: tuple[str | bool | int | float, ...] = ()
    group: Text | tuple[Text, ...] = ()
    variant: FieldPath | None = None
    max_variants: Annotated[int, Meta(ge=1, le=MAX_VARIANTS)] = _USUAL_MAX_VARIANTS
    threshold: FieldPath | None = None

    def __post_init__(self) -> None:
        check_time_format(self.time_format, self.time)
        if self.variant is None and self.max_variants != _USUAL_MAX_VARIANTS:
            raise ValueError("max_variants is set, but events.variant is not")
        if self.variant in self.ids:
            raise ValueError(
                f"{self.variant!r} is the variant, so it cannot be in the id that variants share"
            )

    @property
    def ids(self) -> tuple[str, ...]:
        return _as_tuple(self.id)

    @property
    def groups(self) -> tuple[str, ...]:
        return _as_tuple(self.group)


class Labels(Section, frozen=True):
    """`[labels]`: where labels come from, and how long each side of the join waits."""

    topic: Topic | None = None
    id: IdPaths = "id"
    label: FieldPath = "label"
    time: FieldPath | None = None
    time_format: Text | None = None
    decoder: Text | None = None
    protobuf_zero: dict[Literal["id", "label", "time"], Zero] = field(default_factory=dict)
    column_types: dict[str, ColumnType] = field(default_factory=dict)
    wait: str | float = "7d"
    max_pending: Count = 1_000_000
    max_bytes: Count | None = None
    max_settled: Count | None = None
    audit_fraction: Annotated[float, Meta(gt=0, le=1)] = 1.0
    mature_after: str | float | None = None
    default: str | bool | int | float | None = None
    revise_within: str | float | None = None

    def __post_init__(self) -> None:
        check_time_format(self.time_format, self.time)
        span("wait", self.wait, timed=True)
        if self.mature_after is not None:
            span("mature_after", self.mature_after, timed=True)
        elif self.default is not None:
            raise ValueError("default needs labels.mature_after: how long to wait for another label")
        if self.revise_within is not None and self.revise_within != 0:
            span("revise_within", self.revise_within, timed=True)

    @property
    def ids(self) -> tuple[str, ...]:
        return _as_tuple(self.id)

    @property
    def latest_ids(self) -> int:
        """How many finished ids a table keeps, where it needs each by name."""
        return self.max_settled or LATEST_IDS


class Model(Section, frozen=True):
    """`[model]`: a model to host, for events that bring features in place of a prediction."""

    factory: Text | None = None
    schedule: Literal["doubling", "frozen", "continuous"] | tuple[int, ...] = "doubling"
    secret: Text | None = None

    def __repr__(self) -> str:
        return f"Model(factory={self.factory!r}, schedule={self.schedule!r}, ...)"


class Output(Section, frozen=True):
    """`[output]`: the topics that results go to, and what their records hold."""

    topic: Topic | None = None
    outcomes: Topic | None = None
    dead_letters: Topic | None = None
    thresholds: Topic | None = None
    p_values: bool = False
    quantiles: Annotated[tuple[Annotated[float, Meta(gt=0, lt=1)], ...], Meta(max_length=MAX_QUANTILES)] = ()
    keep: FieldPath | Annotated[tuple[FieldPath, ...], Meta(max_length=MAX_KEPT_PATHS)] = ()

    @property
    def kept_paths(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(_as_tuple(self.keep)))


def host_and_port(address: str) -> tuple[str, int]:
    host, _, port = address.rpartition(":")
    if not (host and port.isdecimal() and len(port) < 6 and int(port) < 65_536):
        raise ValueError(f'address must be a host and a port, as in "127.0.0.1:9464", not {address!r}')
    return host.strip("[]"), int(port)


class Metrics(Section, frozen=True):
    """`[metrics]`: where Prometheus metrics and health checks are served."""

    address: str = "127.0.0.1:9464"

    def __post_init__(self) -> None:
        self.host_and_port()

    def host_and_port(self) -> tuple[str, int]:
        return host_and_port(self.address)


class Config(Section, frozen=True):
    """A whole config, with its sections checked against each other."""

    task: TaskName
    calibration: Calibration = Calibration()
    monitor: Monitor = Monitor()
    events: Events = field(default_factory=Events)
    labels: Labels = field(default_factory=Labels)
    model: Model = Model()
    output: Output = Output()
    kafka: Kafka = field(default_factory=Kafka)
    state: State = State()
    metrics: Metrics = Metrics()
    resets: tuple[Reset, ...] = ()

    def __post_init__(self) -> None:
        self._check_keys_fit_task()
        if len({len(self.events.ids), len(self.labels.ids)} - {1}) > 1:
            raise ValueError("events.id and labels.id list different numbers of paths, so no ids would match")
        settings = self.calibration
        if settings.pac_risk and self.model.schedule == "continuous":
            raise ValueError('calibration.pac_risk needs a fixed model, but model.schedule is "continuous"')
        if self.events.variant and self.model.factory:
            raise ValueError(
                "events.variant names the model behind a prediction, but model.factory hosts only one"
            )
        if self.events.threshold and self.model.factory:
            raise ValueError(
                "events.threshold is what a service applied to its own prediction, but model.factory makes"
                " another: send the service's prediction"
            )
        kept_apart = {
            "groups": ("events.group", bool(self.events.groups)),
            "labels": ("calibration.by_label", bool(settings.by_label)),
            "variants": ("events.variant", bool(self.events.variant)),
        }
        check_resets(self.resets, kept_apart)

    def by_key(self) -> dict[str, Any]:
        """The value of every key in a section, by its dotted name."""
        sections = {name: part for name, part in structs.asdict(self).items() if isinstance(part, Section)}
        return {
            f"{name}.{key}": value
            for name, part in sections.items()
            for key, value in structs.asdict(part).items()
        }

    def changed_keys(self, *prefixes: str) -> dict[str, Any]:
        """Like `by_key`, for the keys that begin so and differ from their defaults."""
        defaults = Config(self.task).by_key()
        return {
            key: to for key, to in self.by_key().items() if key.startswith(prefixes) and to != defaults[key]
        }

    @property
    def paths(self) -> list[str]:
        """Every path that the config has, for events and for labels."""
        events, labels = self.events, self.labels
        inputs = events.prediction.values() if isinstance(events.prediction, dict) else [events.prediction]
        paths = [*inputs, *_as_tuple(events.features), *self.naming_paths, *self.output.kept_paths]
        paths += filter(None, [events.threshold])
        return paths + [
            path for keys in (events, labels) for path in (*keys.ids, keys.label, keys.time) if path
        ]

    @property
    def id_paths(self) -> set[str]:
        """The paths that ids are read from, for events and for labels."""
        return {*self.events.ids, *self.labels.ids}

    @property
    def naming_paths(self) -> list[str]:
        """The paths whose values are names: of an event's group, its variant and its slices."""
        return [*self.events.groups, *filter(None, [self.events.variant]), *self.monitor.slice_fields]

    @property
    def reads_keys(self) -> bool:
        """Whether any path looks into a message's key."""
        return any(path.partition(".")[0] == "@key" for path in self.paths)

    @property
    def labels_have_times(self) -> bool:
        """Whether a record can hold both its event's time and another for its label."""
        return self.events.time is not None and self.labels.time not in (None, self.events.time)

    def _check_keys_fit_task(self) -> None:
        """Refuses a key that only another task takes."""
        kind = KINDS[self.task]
        of_any = [key for other in KINDS.values() for key in other.config_keys()]
        refused = {key: kind.why_refused for key in of_any if key not in kind.config_keys()}
        if not kind.takes_labels:
            limits = ("max_settled", "max_bytes")
            of_labels = [f"labels.{name}" for name in Labels.__struct_fields__ if name not in limits]
            refused |= dict.fromkeys([*of_labels, "events.label", "output.outcomes"], "it takes no labels")
        for key, reason in refused.items():
            section_name, name = key.split(".")
            section = getattr(self, section_name)
            if getattr(section, name, None) != getattr(type(section)(), name, None):
                raise ValueError(f"{key} is set, but task is {self.task}: {reason}")
