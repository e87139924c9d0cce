"""Loads a replay's state from a file, and saves it there atomically."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import msgspec

from stream_cp.backtest.io import saving
from stream_cp.backtest.replay import Bookmark, Interruption, Replay
from stream_cp.engine import persistence
from stream_cp.engine.changes import resets
from stream_cp.engine.operator import Operator
from stream_cp.errors import RunError
from stream_cp.state.frames import MAGIC, StateError
from stream_cp.state.saves import Checkpoint, read_checkpoint


def load(path: Path, replay: Replay) -> Interruption | None:
    """Resumes `replay` from the file, if there is one. Says how far it had got, if it was interrupted.

    The caller then applies the resets that are due.
    """
    persistence.check_can_be_stored(replay.operator)
    saving.prepare(path)
    if not path.exists():
        return None
    bookmark = msgspec.convert(restore(path, replay.operator), Bookmark)
    with naming(path):
        resets.check(replay.operator)
    replay.resume(bookmark)
    return bookmark.interruption


def restore(path: Path, operator: Operator) -> Any:
    """Loads the file into a new operator, and gives its bookmark."""
    loader = persistence.Loader(operator)
    with pieces_of(path) as pieces:
        for data in pieces:
            loader.feed(data)
        if not loader.done:
            raise StateError("is cut short")
    return loader.bookmark


def is_one(path: Path) -> bool:
    """Whether it begins as a state file does."""
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return file.read(len(MAGIC)) == MAGIC


def checkpoint(path: Path) -> Checkpoint:
    with pieces_of(path) as pieces:
        return read_checkpoint(pieces)


def made_under(path: Path | None) -> dict[str, str] | None:
    """The settings that the file's state was made with, if there is a file."""
    return checkpoint(path).made_under if path and path.exists() else None


def save(path: Path, replay: Replay, interruption: Interruption | None = None) -> None:
    with saving.replacing(path) as file:
        file.writelines(persistence.snapshot(replay.operator, replay.bookmark(interruption)))


@contextmanager
def pieces_of(path: Path) -> Iterator[Iterator[bytes]]:
    with naming(path), path.open("rb") as file:
        yield iter(lambda: file.read(2**20), b"")


@contextmanager
def naming(path: Path) -> Iterator[None]:
    try:
        yield
    except StateError as error:
        raise RunError(f"the state in {path} {error}") from None
