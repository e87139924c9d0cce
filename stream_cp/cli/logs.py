"""The log of a worker or a service: one line for each message, for people or for a log collector."""

import json
import logging
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime

from typer import Exit

from stream_cp.errors import RunError, UsageError
from stream_cp.report.terminal import printable


class _Plain(logging.Formatter):
    """Text with control characters escaped, so that a record's content cannot forge a line."""

    def format(self, record: logging.LogRecord) -> str:
        return printable(super().format(record))


class _Json(logging.Formatter):
    """A JSON object with the time, the level and the message."""

    def format(self, record: logging.LogRecord) -> str:
        time = datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds")
        return json.dumps(
            {"time": time, "level": record.levelname.lower(), "message": super().format(record)}
        )


def log_to_stderr(*, as_json: bool) -> None:
    """Shows only stream-cp's own log: a Kafka client's can hold its whole config, passwords included."""
    handler, log = logging.StreamHandler(), logging.getLogger("stream_cp")
    plain = _Plain("%(asctime)s %(levelname)-7s %(message)s", "%Y-%m-%d %H:%M:%S")
    handler.setFormatter(_Json() if as_json else plain)
    log.addHandler(handler)
    log.setLevel(logging.INFO)
    warnings.showwarning = lambda message, *_, **__: log.warning("%s", message)


@contextmanager
def logging_to_stderr(*, as_json: bool) -> Iterator[None]:
    """With `as_json`, an error that ends the command is JSON too, so that a log collector can parse it."""
    log_to_stderr(as_json=as_json)
    try:
        yield
    except (UsageError, RunError, OSError) as error:
        if not as_json:
            raise
        logging.getLogger("stream_cp").error("%s", error)
        raise Exit(2 if isinstance(error, UsageError) else 1) from None
