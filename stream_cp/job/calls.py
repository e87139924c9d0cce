"""Reads what a job is called with. Unlike a topic's consumer, it knows an event from a label beforehand."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

from msgspec import Struct, structs

from stream_cp.backtest.io import fitting, header
from stream_cp.backtest.io.frames import FrameSource
from stream_cp.backtest.io.sources import Reading
from stream_cp.config.schema import Config, Events
from stream_cp.engine.operator import Operator
from stream_cp.errors import UsageError
from stream_cp.formats.codec import Codec, Decoded
from stream_cp.formats.decoding import Decoder, Paths
from stream_cp.formats.outputs import DeadLetter
from stream_cp.formats.parsing import Tombstone, parse
from stream_cp.formats.predictions import ALL_FIELDS
from stream_cp.formats.records import BadRecord, Message, Record


class Call(Struct, array_like=True, gc=False):
    """An event or a label as JSON, with the time of the call if the job goes by the clock.

    A journal holds these fields by position.
    """

    is_label: bool
    value: bytes
    time: float | None = None


class Reader:
    """Gives a record or a dead letter for each call or row. None stands for a label that is not known yet."""

    def __init__(self, operator: Operator) -> None:
        self._config, self._kind, self._codec = operator.config, operator.kind, operator.codec
        config = self._config
        self._decoder = Decoder(config, self._kind)
        # As in a backtest, a hosted model's features may be the event's own fields.
        is_open = config.model.factory and config.events.features == Events().features
        flat = structs.replace(config, events=structs.replace(config.events, features=ALL_FIELDS))
        self._flat = Decoder(flat, self._kind) if is_open else self._decoder
        self._label_time = Paths(config.labels, self._kind, ()).time if config.labels_have_times else None

    def of_calls(self, calls: Sequence[Call]) -> list[Decoded]:
        return [
            self._one(Message(each.value, None, each.time, False, "a call"), each.is_label) for each in calls
        ]

    def of_frame(self, frame: Any, *, are_labels: bool, time: float | None) -> Iterator[list[Decoded]]:
        """A piece at a time. Raises `UsageError` if it lacks a column that every row needs."""
        config, codec = self._config, self._codec
        if are_labels:
            config = self._for_labels_in(FrameSource(frame, Reading([config], of_labels=True)).frame.columns)
            codec = Codec(config, self._kind, from_file=True)
        for rows in FrameSource(frame, Reading([config], of_labels=are_labels, labels_apart=True)).batches():
            records = codec.decode(rows)
            for at, record in enumerate(records):
                is_usual = (
                    type(record) is Record
                    and record.is_event
                    and not (self._label_time and record.label is not None)
                )
                if not (are_labels or is_usual):
                    records[at] = self._one(rows[at], is_label=False)
                elif time and type(record) is Record and record.time is None:
                    record.time = time
            yield records

    def _one(self, message: Message, is_label: bool) -> Decoded:
        try:
            if is_label and not self._kind.takes_labels:
                raise BadRecord("bad_label", self._takes_no_labels)
            return self._decoder.decode_label(message) if is_label else self._event(message)
        except Tombstone:
            return (
                None
                if is_label
                else DeadLetter.of(message.source, BadRecord("missing_field", "it has no event"))
            )
        except BadRecord as error:
            return DeadLetter.of(message.source, error)
        except UsageError as error:  # which would stop a worker, since a topic has nobody to answer
            return DeadLetter.of(message.source, BadRecord("undecodable", error))

    def _event(self, message: Message) -> Record:
        is_nested = self._flat is self._decoder or Events().features in parse(message)
        event = (self._decoder if is_nested else self._flat).decode_event(message)
        if (field := self._label_time) and event.label is not None:
            found = field.find(parse(message), message)
            if found is not None and field.accept(found) > (event.time or 0):  # it would leak the future
                cause = f"by {field.path!r} it was not known yet: leave it out, and send it as a label"
                raise BadRecord("bad_label", f"{self._config.events.label!r}: {cause}")
        return event

    def _for_labels_in(self, columns: Sequence[str]) -> Config:
        if not self._kind.takes_labels:
            raise UsageError(self._takes_no_labels)
        labels = fitting.label_paths(self._config, partial(header.has_all, columns))
        return structs.replace(self._config, labels=labels)

    @property
    def _takes_no_labels(self) -> str:
        return f"task is {self._config.task}: it takes no labels"
