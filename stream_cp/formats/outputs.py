"""What the operator emits: regions, outcomes and dead letters. docs/formats.md describes each record."""

from collections.abc import Callable, Iterable, Mapping
from functools import cache
from importlib.resources import files
from typing import Any

from msgspec import UNSET, Raw, Struct, defstruct, json

from stream_cp.config.schema import Config
from stream_cp.conformal.columns import Array, Columns
from stream_cp.counting.tables import Judged, Prediction, Served
from stream_cp.formats.records import KEPT, BadRecord, Source
from stream_cp.kinds.base import Kind

# The reason of a dead letter whose record is sound, and so is not counted as rejected.
LATE_LABEL = "late_label"

Column = Array | list[Any]

_ENCODER = json.Encoder()
encode, encode_lines = _ENCODER.encode, _ENCODER.encode_lines


class DeadLetter(Struct, frozen=True):
    """A rejected record, with the reason, and the error in words."""

    reason: str
    error: str
    source: Source

    @classmethod
    def of(cls, source: Source, error: BadRecord) -> "DeadLetter":
        return cls(error.reason, str(error).encode(errors="backslashreplace").decode(), source)

    @property
    def key(self) -> bytes | None:
        return self.source.key

    @property
    def notice(self) -> str:
        """Its line in a log or on a terminal."""
        what = "could not use the label in" if self.reason == LATE_LABEL else "rejected"
        return f"{what} {self.source.place}: {self.error}"

    def to_fit(self, size: int) -> bytes:
        """Its JSON, cut to at most `size` bytes if the reason and the place leave any room."""
        short = DeadLetter(self.reason, self.error[: max(size, 0) // 20], self.source)
        room = size - len(short.to_json(keep=0)) - len("_base64")
        return short.to_json(keep=max(room // 6, 0))  # JSON spends up to six bytes on one

    def to_json(self, keep: int | None = None) -> bytes:
        """Its JSON. With `keep` it has at most so many bytes of the rejected record, and is marked as cut."""
        original = (self.source.value or b"")[:keep]
        record: dict[str, Any] = {"reason": self.reason, "error": self.error, "place": self.source.place}
        if self.source.timestamp is not None:
            record["timestamp"] = self.source.timestamp
        try:
            record["original"] = original.decode()
        except UnicodeDecodeError:
            record["original_base64"] = original
        if keep is not None:
            record["truncated"] = True
        return json.encode(record)


class Outputs:
    """Turns a batch's tables into the fields of its outputs. A field that does not apply is left out."""

    def __init__(self, config: Config, kind: Kind[Any], *, timed: bool) -> None:
        self._config, self._kind, self._timed = config, kind, timed

    def region_columns(self, served: Served) -> dict[str, Column]:
        """There must be a region."""
        columns: dict[str, Column] = {"id": served.ids, **self.fields_of(served.regions)}
        if self._timed:
            columns["time"] = served.rows["time"]
        if self._config.labels.audit_fraction < 1:
            columns["review" if self._kind.defers else "audit"] = served.rows["audit"].astype(bool)
        return columns | self._of_events(served.rows)

    def fields_of(self, regions: Columns[Any]) -> dict[str, Array]:
        """The columns that follow from the regions alone."""
        names = ["group"] * (regions["group"][0] is not None) + ["confidence_level", "pool_size", "status"]
        return self._kind.fields(regions) | {name: regions[name] for name in names}

    def regions(self, served: Served) -> list[Struct]:
        return as_records(self.region_columns(served)) if served else []

    def outcomes(self, judged: Judged) -> list[Struct]:
        return as_records(self.outcome_columns(judged)) if judged else []

    def outcome_columns(self, judged: Judged) -> dict[str, Column]:
        """There must be an outcome."""
        rows, labels = judged.rows, self._config.labels
        columns: dict[str, Column] = {
            "id": [row.record.id for row in rows],
            "label": judged.labels,
            "covered": judged.covered,
            "delay": rows["delay"] if self._timed else rows["delay"].astype(int),
            "status": judged.statuses,
        }
        if self._timed:
            columns["time"] = judged.predictions["time"]
        if labels.default is not None:
            columns["default"] = [row.is_default or UNSET for row in rows]
        if labels.revise_within:
            columns["revised"] = [row.replaces is not None or UNSET for row in rows]
        return columns | self._of_events(judged.predictions)

    def dead_letters(self, letters: Iterable[DeadLetter]) -> list[Raw]:
        return [Raw(letter.to_json()) for letter in letters]

    def _of_events(self, predictions: Columns[Prediction]) -> dict[str, Column]:
        columns: dict[str, Column] = {}
        if self._config.events.variant:
            columns["variant"] = predictions["variant"]
        if self._config.output.keep:  # an event that came before this was set has none
            kept = [each and each.get(KEPT) for each in predictions["slices"]]
            columns["kept"] = [Raw(each) if each else UNSET for each in kept]
        return columns


def as_records(columns: Mapping[str, Column]) -> list[Struct]:
    """A record for each row, to `encode` as JSON. An unset field is left out, and an infinite one is null."""
    return [
        *map(
            _record_type(*columns),
            *(each if isinstance(each, list) else each.tolist() for each in columns.values()),
        )
    ]


@cache
def schemas() -> dict[str, Any]:
    """The JSON Schema of each output record and of its parts, by name."""
    found: dict[str, Any] = json.decode(files(__package__).joinpath("outputs.schema.json").read_bytes())[
        "$defs"
    ]
    return found


@cache
def _record_type(*names: str) -> Callable[..., Struct]:
    return defstruct("Output", names, gc=False)
