"""A job's one file in `state.directory`: a snapshot, as in any state file, and then a journal.

The journal has a delta for each batch. A batch of small calls is counted only when it ends, so until then
each call is written as it came. A restore applies those that no delta has followed, under the settings that
answered them, which the snapshot holds. Each entry is one frame, so a write that was cut short is told apart.
"""

import os
import shlex
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any
from weakref import WeakSet, finalize

import msgspec

from stream_cp.backtest.io import saving, state_file
from stream_cp.config import loading
from stream_cp.config.schema import Config
from stream_cp.conformal.values import plain
from stream_cp.engine import persistence
from stream_cp.engine.operator import Operator
from stream_cp.errors import RunError
from stream_cp.job.calls import Call
from stream_cp.job.desk import Desk
from stream_cp.state import frames, saves
from stream_cp.state.frames import StateError, TooNew

FILE_NAME = "stream-cp.state"
# The file is written anew once its journal is longer than both this and twice its snapshot.
_SHORT_JOURNAL_BYTES = 2**24

_encode = msgspec.msgpack.Encoder().encode
_decode = msgspec.msgpack.Decoder(bytes | list[Call]).decode


def file_in(directory: str | Path) -> Path:
    return Path(os.path.expanduser(directory)).absolute() / FILE_NAME  # noqa: PTH111, as Path's can raise


class Journal:
    """The file, held against any other job until `close`. Call `rewrite` before writing entries."""

    def __init__(self, directory: str) -> None:
        from stream_cp.state.disk import folders  # which needs the file locks of Linux or macOS

        self.path, self._writing, held = file_in(directory), ExitStack(), ExitStack()
        folders.prepare(self.path.parent)
        with folders.using(self.path.parent):
            if (lock := folders.lock(self.path.parent)) is None:
                raise RunError(
                    f"state.directory {self.path.parent} is in use by another job. One process must have all"
                    " the events and labels: stop the other, or have this one call it through stream-cp serve"
                )
        held.callback(os.close, lock)
        held.enter_context(self._writing)
        self.close = finalize(self, held.close)  # also if it becomes garbage
        _OPEN.add(self)
        saving.prepare(self.path)

    @property
    def is_long(self) -> bool:
        return self._length > max(2 * self._snapshot_length, _SHORT_JOURNAL_BYTES)

    def check_is_there(self) -> None:
        if not os.fstat(self._file.fileno()).st_nlink:
            raise OSError(f"{self.path} was removed or replaced: close this job, which writes it again")

    def rewrite(self, operator: Operator) -> None:
        """Puts a snapshot in the file's place, and waits until the disk has it."""
        with saving.writing_to(self.path):
            self.path.parent.mkdir(parents=True, exist_ok=True)
        with saving.replacing(self.path) as file:
            os.fchmod(file.fileno(), 0o600)
            file.writelines(persistence.snapshot(operator, {"settings": _settings(operator.config)}))
        operator.start_journals()
        self._writing.close()
        self._file = self._writing.enter_context(self.path.open("ab", buffering=0))
        self._snapshot_length, self._length = self._file.tell(), 0
        self._frames = frames.Wrapper(frames.JOURNALED)

    def write_delta(self, operator: Operator) -> None:
        self._write(persistence.delta(operator, None))

    def write_calls(self, calls: Sequence[Call]) -> None:
        self._write(calls)

    def _write(self, entry: bytes | Sequence[Call]) -> None:
        left = self._frames.frame(_encode(entry))
        self._length += len(left)
        with saving.writing_to(self.path):
            while left := left[self._file.write(left) :]:
                pass


# A forked process, such as a data loader's, would otherwise hold the directory after the job was killed.
_OPEN = WeakSet[Journal]()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=lambda: [each.close() for each in _OPEN])


def restore(path: Path, new_operator: Callable[[], Operator]) -> tuple[Operator, Any]:
    """The state in a job's file or a backtest's, and its snapshot's bookmark. It changes no file."""
    operator = new_operator()
    bookmark, calls = _load(path, operator)
    if not calls:
        return operator, bookmark
    if bookmark["settings"] == _settings(operator.config):
        Desk(operator).redo(calls)
        return operator, bookmark
    config, timed = loading.from_settings(bookmark["settings"]), operator.timed
    operator.storage.close()
    if config.model.factory or ":" in (config.calibration.score or ""):  # a file must not make code run
        raise RunError(f"the state in {path} is damaged: a job that runs a user's code leaves no calls")
    as_it_was = Operator(config, timed=timed)
    Desk(as_it_was).redo(_load(path, as_it_was)[1])
    with state_file.naming(path):
        _feed(operator := new_operator(), persistence.snapshot(as_it_was, None))
    return operator, bookmark


def settings_in(bookmark: Any) -> dict[str, Any] | None:
    """The settings that a job stored with its snapshot. None for a backtest's."""
    settings: dict[str, Any] | None = (bookmark or {}).get("settings")
    return settings


def _settings(config: Config) -> dict[str, Any]:
    """All that decides what a call does, where no code of the user's runs. No secret is among them."""
    keys = config.changed_keys("calibration.", "monitor.", "events.", "labels.", "output.")
    return {"task": config.task, **plain(keys)}


def _load(path: Path, operator: Operator) -> tuple[Any, list[list[Call]]]:
    """Applies the snapshot and the deltas. Gives the snapshot's bookmark, and the calls that are left."""
    loader, calls = persistence.Loader(operator, reader := saves.Reader(may_go_on=True)), list[list[Call]]()
    with state_file.pieces_of(path) as pieces:
        while not loader.done:
            if not (data := next(pieces, b"")):
                raise StateError("is cut short")
            loader.feed(data)
        for entry in _entries(b"".join([reader.rest, *pieces]), path):
            if isinstance(entry, bytes):
                _feed(operator, [entry])
                calls.clear()
            else:
                calls.append(entry)
    return loader.bookmark, calls


def _feed(operator: Operator, pieces: Iterable[bytes]) -> None:
    loader = persistence.Loader(operator)
    for data in pieces:
        loader.feed(data)


def _entries(journal: bytes, path: Path) -> Iterator[bytes | list[Call]]:
    """All but a last one that is not whole. Its call has not returned, unless the power was cut."""
    whole = 0
    try:
        for body in frames.Unwrapper().feed(journal):
            yield _decode(body)
            whole += frames.HEADER_BYTES + len(body)
    except TooNew:
        raise
    except (StateError, msgspec.DecodeError):
        pass
    if journal.find(frames.JOURNAL_MARK, whole + 1) > 0:
        whole += path.stat().st_size - len(journal)
        raise StateError(
            f"is damaged at byte {whole}. Put back a copy or, to go on without the calls from there on, run:"
            f" truncate --size {whole} {shlex.quote(str(path))}"
        )
