"""A task's whole state in a folder, from which a later process can go on.

The folder holds a checkpoint of the database, a save of all that is not in the database, and a manifest. The
manifest is written last, and describes every other file, so an incomplete or changed folder is refused.
The content of the database's large files is checked by RocksDB, block by block, as it is read.
"""

import os
import shutil
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any
from zlib import crc32

import msgspec
from msgspec import Struct

from stream_cp.state import frames
from stream_cp.state.disk import folders
from stream_cp.state.disk.storage import DiskStorage, StoredTable
from stream_cp.state.frames import StateError

# Of the database's keys and of the manifest. A folder with another is rebuilt, so none needs a migration.
LAYOUT = 1
_MANIFEST, _STATE, _TABLE_FILE = "stream-cp.manifest", "stream-cp.state", ".sst"


class Manifest(Struct):
    """What a checkpoint's folder holds."""

    # What the host stored with it.
    note: Any
    tables: list[StoredTable]
    # The size of each file, and the CRC-32 of all but the large ones.
    files: dict[str, tuple[int, int]]


def write(folder: Path, storage: DiskStorage, rest: Iterable[bytes], note: Any) -> int:
    """Makes the folder, and gives the bytes of `rest`: a save of the state that is not in the storage."""
    storage.database.checkpoint(folder)
    try:
        folder.chmod(0o700)
        _write(folder / _STATE, rest)
        manifest = Manifest(note, [*storage.tables.values()], _describe(folders.files_in(folder)))
        _write(folder / _MANIFEST, frames.wrap([msgspec.msgpack.encode((LAYOUT, manifest))]))
    except OSError as error:
        storage.database.fail(error)
    return manifest.files[_STATE][0]


def read_manifest(folder: Path) -> Manifest:
    """The folder's manifest. Raises `StateError` unless the folder holds just what was written."""
    try:
        unwrapper = frames.Unwrapper()
        (body,) = unwrapper.feed((folder / _MANIFEST).read_bytes())
        layout, content = msgspec.msgpack.decode(body, type=tuple[int, msgspec.Raw])
        if layout != LAYOUT:
            raise StateError("was made by another release")
        manifest = msgspec.msgpack.decode(content, type=Manifest)
        found = _describe(folder / name for name in manifest.files)
    except OSError as error:
        raise StateError(f"is damaged: {Path(error.filename or folder).name}: {error.strerror}") from None
    except (ValueError, msgspec.DecodeError):
        raise StateError("is damaged: its manifest cannot be read") from None
    for name, written in manifest.files.items():
        if found[name] != written:
            raise StateError(f"is damaged: {name} has changed")
    return manifest


def read_rest(folder: Path) -> Iterator[bytes]:
    """The save that was given to `write`."""
    return _pieces(folder / _STATE)


def copy_database(folder: Path, manifest: Manifest, to: Path) -> None:
    """Makes a database that can be changed, and leaves the checkpoint as it is."""
    to.mkdir(mode=0o700)
    for name in manifest.files.keys() - {_STATE}:
        (_link if name.endswith(_TABLE_FILE) else shutil.copyfile)(folder / name, to / name)


def _link(source: Path, target: Path) -> None:
    try:
        target.hardlink_to(source)
    except OSError:  # a file system without hard links
        shutil.copyfile(source, target)


def _describe(paths: Iterable[Path]) -> dict[str, tuple[int, int]]:
    described = {}
    for path in paths:
        checksum = 0
        for piece in () if path.suffix == _TABLE_FILE else _pieces(path):
            checksum = crc32(piece, checksum)
        described[path.name] = path.stat().st_size, checksum
    return described


def _pieces(path: Path) -> Iterator[bytes]:
    with path.open("rb") as file:
        yield from iter(lambda: file.read(2**20), b"")


def _write(path: Path, pieces: Iterable[bytes]) -> None:
    with path.open("wb") as file:
        file.writelines(pieces)
        file.flush()
        os.fsync(file.fileno())
