"""The interface of a kind of region. Outside this package, only engine/hosting asks which kind it is."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Mapping, Sequence
from itertools import repeat
from typing import Any, ClassVar, Generic, NamedTuple

import numpy as np
from numpy.typing import NDArray

from stream_cp.conformal.columns import Array, Columns
from stream_cp.conformal.machines.base import ConfidenceMachine, RegionT

# Each counter's name, its help text, and the values of each of its labels.
Counters = dict[str, tuple[str, dict[str, tuple[str, ...]]]]
# What each row adds to a counter's series: a weight, or a truth value.
Amounts = dict[tuple[str, ...], Array]


class Wording(NamedTuple):
    """How messages speak of a kind's misses."""

    rate: str = "error rate"
    # As in "1 region missed" and "10 regions missed".
    region: str = "region"
    one_missed: str = "missed"
    missed: str = "missed"
    # As in "until there are 19 scores".
    warming_up: str = "a region rules nothing out"
    # The headline of the verdict "broken", and what to try then, if it is not to adapt.
    broken: str = "The guarantee is broken: regions miss too often, by more than chance explains."
    remedy: str | None = None


class Kind(ABC, Generic[RegionT]):
    """Reads predictions and labels, makes the confidence machine, and sizes and describes its regions.

    `settings` is the config by dotted key, such as "events.classes". Each `read_` method checks a value from
    a record, and raises a ValueError that names it.
    """

    machine_type: ClassVar[type[ConfidenceMachine[Any]]]
    # The type that a waiting region is decoded as.
    region_type: ClassVar[type[Any]]
    # The types of a region's fields as columns, other than those that hold objects.
    column_types: ClassVar[dict[str, type]] = {
        "confidence_level": float,
        "pool_size": int,
        "_one_off": bool,
    }
    # The entry of formats/outputs.schema.json that describes its own fields in the output.
    schema_name: ClassVar[str]
    default_score: ClassVar[str]
    # The keys outside [calibration] that this kind takes and another may not. A kind refuses such a key
    # unless it lists it.
    optional_keys: ClassVar[tuple[str, ...]] = ()
    # Why it refuses the keys of other kinds.
    why_refused: ClassVar[str]
    # Whether events get labels. If not, each event's own prediction stands in for its label.
    takes_labels: ClassVar[bool] = True
    # Whether a prediction has probabilities of classes, and whether a label is one class. Outcomes are then
    # also counted by class.
    predicts_classes: ClassVar[bool] = False
    label_is_a_class: ClassVar[bool] = False
    # Whether a region is a decision. One that defers is always labelled, and has no error to count.
    defers: ClassVar[bool] = False
    # Whether a label is a number, and an outcome has an interval score.
    has_intervals: ClassVar[bool] = False

    # What a region's size is called: in the report, in the terminal, and after the terminal's figure.
    size_name: ClassVar[str]
    short_size_name: ClassVar[str]
    size_note: ClassVar[str] = "on average"
    # What `profile` gives as a prediction's magnitude.
    magnitude_name: ClassVar[str]
    # What to try where coverage varies with the magnitude, and the scores that already do as it says.
    uneven_remedy: ClassVar[str] = ""
    adaptive_scores: ClassVar[tuple[str, ...]] = ()
    wording: ClassVar[Wording] = Wording()
    # Its own counters, which `count_regions` and `count_outcomes` move. Without any, those are not called.
    counters: ClassVar[Counters] = {}
    # The buckets of the `region_size` histogram.
    size_buckets: ClassVar[Sequence[float]]

    # The msgspec type of what `read_json_prediction` takes. A narrow type moves checks into the JSON parser.
    json_prediction_type: ClassVar[Any] = Any
    # The types that a client of the service is told to send. Other spellings are read too.
    usual_prediction_type: ClassVar[Any] = float
    usual_label_type: ClassVar[Any] = float

    def __init__(self, settings: Mapping[str, Any]) -> None:
        self.options = self._machine_options(settings)
        # More keywords for the machine's `predict`.
        self.predict_options: dict[str, Any] = {}
        # An empty machine. It checks predictions, and answers questions about the options.
        self.template = self.new_machine()
        # If not None, the msgspec type of the labels that `read_label` would only convert to it.
        self.plain_label_type: Any = None
        # A user's score function may raise anything, so it must not run while records are decoded.
        self.has_score_function = callable(self.options.get("score"))
        # Like `read_prediction`, for a value of `json_prediction_type`. A kind may put a faster one here.
        self.read_json_prediction: Callable[[Any], Any] = self.read_prediction

    @classmethod
    def config_keys(cls) -> list[str]:
        """The keys that this kind takes and another may not: its machine's options, and `optional_keys`."""
        return [*cls.optional_keys, *(f"calibration.{name}" for name in cls.machine_type.option_names)]

    def new_machine(self) -> ConfidenceMachine[RegionT]:
        return self.machine_type(**self.options)

    @abstractmethod
    def read_prediction(self, value: Any) -> Any:
        """What the machine's `predict` takes or, with a score function, what its `read` takes."""

    @abstractmethod
    def read_label(self, value: Any) -> Any:
        """What the machine's `update` takes."""

    def read_json_predictions(self, values: list[Any]) -> list[Any]:
        """`read_json_prediction` of each."""
        return [*map(self.read_json_prediction, values)]

    def read_matrix(self, names: Sequence[str], matrix: NDArray[np.float64]) -> list[Any]:
        """Like `read_prediction`, for the rows of columns with these names. A row that has NaN gives None."""
        is_whole: Any = (~np.isnan(matrix).any(axis=1)).tolist()
        rows = map(dict, map(zip, repeat(names), matrix.tolist()))
        return [
            self.read_prediction(row) if whole else None for row, whole in zip(rows, is_whole, strict=True)
        ]

    def match_label(self, label: Any, classes: Collection[Any], *, closed: bool = True) -> Any:
        """The label as a prediction's `classes` spell it. If those are `closed`, it must be one of them."""
        return label

    def columns(self, regions: Sequence[RegionT]) -> Columns[RegionT]:
        return Columns.of(regions, self.column_types)

    def is_unpredicted(self, regions: Columns[RegionT], labels: Array) -> Array:
        """Whether each label is of a class that its prediction did not mention."""
        return np.zeros(len(labels), bool)

    def targets(self, regions: Columns[RegionT], labels: Array) -> Array:
        """The error rate that each region promised its label."""
        if self.template.by_label:  # each class may have a level of its own
            return np.array([*map(self.template.target, labels, regions["confidence_level"].tolist())])
        return 1 - regions["confidence_level"]

    def promised_classes(self, regions: Columns[RegionT], labels: Array) -> Array:
        """The class that each outcome counts for, as `by_label` promises it."""
        return labels

    def count_regions(
        self, regions: Columns[RegionT], sizes: Array, is_warm: Array, events: Columns[Any]
    ) -> Amounts:
        return {}

    def count_outcomes(
        self, regions: Columns[RegionT], labels: Array, covered: Array, is_warm: Array
    ) -> Amounts:
        return {}

    def interval_scores(self, regions: Columns[RegionT], labels: Array) -> Array:
        """One for each region and the label beside it, or none if regions are not intervals."""
        return np.empty(0)

    @abstractmethod
    def profile(self, regions: Columns[RegionT], sizes: Array) -> dict[str, Any]:
        """Columns of `counting.rows.EVENT` for these regions: at least "magnitude" and "size".

        The magnitude is one number for a prediction. Coverage is broken down by it, and its changes are
        watched.
        """

    @abstractmethod
    def profile_labels(self, regions: Columns[RegionT], labels: Array) -> dict[str, Any]:
        """Columns of `counting.rows.LABEL` for these regions and their labels: at least "magnitude"."""

    @abstractmethod
    def sizes(self, regions: Columns[RegionT]) -> Array:
        """Each region's size, which is infinite if it is unbounded."""

    @abstractmethod
    def fields(self, regions: Columns[RegionT]) -> dict[str, Array]:
        """The columns of its own fields in the output (docs/formats.md), for at least one region."""

    def _machine_options(self, settings: Mapping[str, Any]) -> dict[str, Any]:
        keys = {name: f"calibration.{name}" for name in self.machine_type.option_names}
        options = {name: settings[key] for name, key in keys.items() if key in settings}
        return options | ({"score": options["score"] or self.default_score} if "score" in options else {})
