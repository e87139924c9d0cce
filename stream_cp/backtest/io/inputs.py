"""Opens a backtest's files or frames as one stream of messages, and adapts its configs to their columns."""

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from itertools import chain, islice
from pathlib import Path
from typing import Any, Self

from stream_cp.backtest.io import fitting
from stream_cp.backtest.io.guessing import LOOK_AHEAD, choose_model
from stream_cp.backtest.io.reading import FileSource
from stream_cp.backtest.io.sorting import in_time_order
from stream_cp.backtest.io.sources import Reading, Source
from stream_cp.config.schema import Config
from stream_cp.errors import UsageError
from stream_cp.formats.records import Message
from stream_cp.kinds import KINDS


@dataclass(frozen=True)
class Data:
    """A backtest's events and, if they are apart, its labels. Each is a path or a frame."""

    events: Any
    labels: Any = None
    encoding: str = "utf-8"
    columns: Sequence[str] = ()
    sort: bool = False


class Inputs(ExitStack):
    """A backtest's open files or frames, and their messages.

    Entering it reads the first records, so a bad header fails before any output is touched.

    `made_under` is the settings of the state that is resumed, if any is.
    """

    def __init__(
        self, data: Data, configs: Sequence[Config], made_under: Mapping[str, str] | None = None
    ) -> None:
        super().__init__()
        self._data, self._made_under = data, made_under
        self.configs = [*map(fitting.with_usable_label_times, configs)]
        # The columns that the default model learns from, if the events have no predictions.
        self.features: list[str] = []
        self.sources: list[Source] = []
        # Those of the labels file, if there is one, and then those of the events.
        self.messages: Iterator[Message] = iter(())

    def __enter__(self) -> Self:
        try:
            self._open()
        except BaseException:
            self.close()
            raise
        return self

    @property
    def events(self) -> Source:
        return self.sources[0]

    @property
    def share_read(self) -> float | None:
        """The share of the input that has been read.

        None while a pipe is read. Each source counts alike, since their sizes may differ in unit.
        """
        shares = [each.done / each.size for each in self.sources if each.size]
        return sum(shares) / len(shares) if len(shares) == len(self.sources) else None

    def _open(self) -> None:
        data, reading = self._data, Reading(self.configs, encoding=self._data.encoding)
        if data.encoding != "utf-8" and not (_is_path(data.events) or _is_path(data.labels)):
            raise UsageError("encoding is for a text file, not for a frame")
        if data.labels is not None and not KINDS[task := self.configs[0].task].takes_labels:
            raise UsageError(f"labels are given, but task is {task}: it takes no labels")
        messages, events = self._read(
            data.events, replace(reading, columns=data.columns, labels_apart=data.labels is not None)
        )
        labels = fitting.Sample("", [])
        if data.labels is not None:
            self.messages, labels = self._read(data.labels, replace(reading, of_labels=True))
            self.configs = [fitting.with_label_paths(each, events, labels) for each in self.configs]
        for index, config in enumerate(self.configs):
            config = fitting.with_class_columns(config, events, labels)
            self.configs[index], seen, features = choose_model(
                messages, config, self._made_under, labelled=data.labels is not None
            )
            messages, self.features = chain(seen, messages), self.features or features
        fitting.warn_of_repeated_ids(self.configs[0], events)
        config = self.configs[0]
        fitting.check_times(events, "events", config.events)
        if data.labels is not None or config.labels_have_times:
            fitting.check_times(events if data.labels is None else labels, "labels", config.labels)
        self.messages = chain(self.messages, in_time_order(messages, config) if data.sort else messages)

    def _read(self, given: Any, reading: Reading) -> tuple[Iterator[Message], fitting.Sample]:
        """Opens a file or a frame. Gives all of its messages, and a sample of the first ones."""
        if _is_path(given):
            source: Source = FileSource(Path(given).expanduser(), reading)
        else:
            from stream_cp.backtest.io.frames import FrameSource  # narwhals is slow to import

            source = FrameSource(given, reading)
        self.sources.append(self.enter_context(source))
        messages = iter(source)
        first = [*islice(messages, 1)]
        try:
            first.extend(islice(messages, LOOK_AHEAD - 1 if source.size else 0))
        except Exception as error:  # what comes before the damage is still served
            messages = _raising(error)
        return chain(first, messages), fitting.Sample(source.name, first)


def _is_path(given: Any) -> bool:
    return isinstance(given, (str, os.PathLike))


def _raising(error: Exception) -> Iterator[Message]:
    """An iterator that raises this error when it is read."""
    yield from ()
    raise error
