"""`stream_cp.Job`: the job of a Kafka worker, as an object."""

import json
import logging
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Self

import msgspec
from prometheus_client import Metric

from stream_cp.backtest.api import ConfigSource
from stream_cp.backtest.io import saving
from stream_cp.backtest.io.typed_cells import plain_value
from stream_cp.config import loading
from stream_cp.conformal.mistakes import warn
from stream_cp.errors import as_value_errors
from stream_cp.formats.outputs import DeadLetter
from stream_cp.job.answers import as_json
from stream_cp.job.calls import Call
from stream_cp.job.frames import answers_for
from stream_cp.job.host import Host

log = logging.getLogger(__name__)

Given = Mapping[str, Any] | bytes


class Job:
    """Gives each event a region, and judges it when a label with the same id comes, however late.

    Threads may share it. A call that is made again gets the same answer, and changes nothing. With
    `state.directory` in the config, what a call has returned outlives the process, and a new job goes on
    from there.

    Parameters
    ----------
    config
        A TOML file's path, or a dict that is nested or has dotted keys.
    warm_start
        A state file, or a file of past predictions with their labels. It fills only empty pools.

    Examples
    --------
    >>> with Job({"task": "regression", "calibration.confidence_level": 0.5}) as job:
    ...     _ = job.predict({"id": "a", "prediction": 30})
    ...     _ = job.label({"id": "a", "label": 32})
    ...     region = job.predict({"id": "b", "prediction": 40})
    ...     outcome = job.label({"id": "b", "label": 45})
    >>> round(region["lower"]), round(region["upper"]), outcome["covered"]
    (38, 42, False)
    """

    def __init__(self, config: ConfigSource, *, warm_start: str | os.PathLike[str] | None = None) -> None:
        with as_value_errors():
            self._host = Host(loading.settings(config), warm_start, log.info, warn)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def predict(self, event: Given) -> dict[str, Any]:
        """The event's region, as on the regions topic. An id that has had one gets the same again.

        The event is a dict, or JSON as bytes. A bad one raises ValueError, and changes nothing.
        """
        region = self._answer(event, is_label=False)
        assert region is not None
        return region

    def label(self, label: Given) -> dict[str, Any] | None:
        """The outcome for the label's id, as on the outcomes topic, or None if nothing is judged yet."""
        return self._answer(label, is_label=True)

    @as_value_errors()
    def predict_many(self, events: Any) -> Any:
        """A frame of the regions for a pandas, Polars or Arrow frame. A bad row gets a warning, and none."""
        return answers_for(events, self._host, are_labels=False)

    @as_value_errors()
    def label_many(self, labels: Any) -> Any:
        """A frame of the outcomes for a frame of labels, as far as they are judged yet."""
        return answers_for(labels, self._host, are_labels=True)

    def summary(self) -> dict[str, Any]:
        """The counts and the verdict so far, as `stream-cp replay --json` prints them."""
        return self._host.summary()

    def report(self, path: str | os.PathLike[str]) -> None:
        """Writes the report, which is one page of HTML."""
        page = self._host.page("a job")
        with as_value_errors(), saving.writing_to(os.fspath(path)):
            Path(path).expanduser().write_text(page, encoding="utf-8")

    def collect(self) -> list[Metric]:
        """Its metrics, as Prometheus asks a collector for them. `export_metrics` registers it."""
        return self._host.collect()

    def close(self) -> None:
        """Frees `state.directory` for another job. The summary and the report can still be had."""
        self._host.close()

    def _answer(self, record: Given, *, is_label: bool) -> dict[str, Any] | None:
        if not isinstance(record, bytes):
            if not hasattr(record, "items"):
                raise ValueError(f"a record is a dict, or JSON as bytes, not a {type(record).__name__}")
            record = json.dumps({str(name): plain_value(value) for name, value in record.items()}).encode()
        (reply,) = self._host.answer([Call(is_label, record, self._host.now())])
        if isinstance(reply, DeadLetter):
            raise ValueError(reply.error)
        answer: dict[str, Any] | None = msgspec.json.decode(as_json(reply[0])) if reply else None
        return answer
