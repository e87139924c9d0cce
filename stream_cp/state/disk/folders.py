"""Makes, locks and removes the folders that stream-cp keeps in `state.directory`, and words their errors.

The directory may hold other things. So a folder is removed only if its name is one that is made here, and
then only the files that RocksDB or a checkpoint writes.
"""

import errno
import fcntl
import os
import re
import secrets
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from stream_cp.state.store import StoreDamaged, StoreError

ENTRY_MISSING = "Corruption: an entry is missing"

# RocksDB adds ".tmp" to the name of a checkpoint that it is still making.
_OWN_FOLDER = re.compile(r"stream-cp-(?P<role>[a-z]+(-\d+)?)-[0-9a-f]{12}(\.tmp)?")
_OWN_FILE = re.compile(
    r"\d{6,}\.(sst|log|dbtmp)|(MANIFEST|OPTIONS)-\d{6,}(\.dbtmp)?|CURRENT|IDENTITY|LOCK|LOG(\.old\.\d+)?"
    r"|rocksdict-config\.json|stream-cp\.(state|manifest)"
)
_FULL = [os.strerror(number) for number in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)]
_DAMAGED = ["Corruption", "NotFound", os.strerror(errno.ENOENT)]


def new_name(directory: Path, role: str) -> Path:
    """The path for a new folder. `role` is a word, with a partition's number if it has one: "live-3"."""
    return directory / f"stream-cp-{role}-{secrets.token_hex(6)}"


def own(directory: Path, role: str = ".*") -> dict[Path, str]:
    """The folders whose role matches this pattern, each with its role."""
    found = {}
    with suppress(FileNotFoundError):
        for path in directory.iterdir():
            match = _OWN_FOLDER.fullmatch(path.name)
            if match and re.fullmatch(role, match["role"]) and path.is_dir() and not path.is_symlink():
                found[path] = match["role"]
    return found


def files_in(folder: Path) -> list[Path]:
    return [path for path in folder.iterdir() if _OWN_FILE.fullmatch(path.name)]


def remove(folder: Path) -> None:
    """Removes a folder, and the files that stream-cp wrote in it.

    A folder that holds anything else stays, with that.
    """
    with suppress(OSError):
        for path in files_in(folder):
            path.unlink(missing_ok=True)
        folder.rmdir()


def bytes_used(directory: Path) -> int:
    """The size of stream-cp's folders in the directory. A file that several folders share counts once."""
    sizes = {}
    for folder in own(directory):
        with suppress(OSError):  # files come and go meanwhile
            for path in files_in(folder):
                with suppress(OSError):
                    status = path.stat()
                    sizes[status.st_ino] = status.st_size
    return sum(sizes.values())


def lock(folder: Path) -> int | None:
    """A descriptor that holds the folder until it is closed or its process ends. None if another has it."""
    descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        os.close(descriptor)
        return None
    return descriptor


def prepare(directory: Path) -> None:
    """Makes the directory if need be, and removes the folders that killed replays have left in it."""
    try:
        directory.mkdir(parents=True, exist_ok=True)
        if not os.access(directory, os.W_OK | os.X_OK):
            raise PermissionError(errno.EACCES, "it is read-only")
    except OSError as error:
        cause = "it is not a folder" if isinstance(error, FileExistsError) else error.strerror
        raise error_in(directory, cause) from None
    for folder in own(directory, "scratch"):
        with suppress(OSError):
            if files_in(folder) and (held := lock(folder)) is not None:  # an empty one may not be locked yet
                remove(folder)
                os.close(held)


def error_in(directory: Path, cause: object) -> StoreError:
    """The error to show for a failure in the directory.

    `cause` is an error of RocksDB, which has only a text, or of the system.
    """
    text = " ".join(str(cause).split())
    if full := next((words for words in _FULL if words in text), None):
        remedy = "No stored state is lost: make room, and start again"
        return StoreError(f"state.directory {directory} is full ({full}). {remedy}")
    if any(words in text for words in _DAMAGED):
        return StoreDamaged(f"a file in state.directory {directory} is damaged or gone", text)
    if os.strerror(errno.EMFILE) in text:
        text += ". Raise the limit with ulimit -n"
    return StoreError(f"cannot use state.directory {directory}: {text}")


@contextmanager
def using(directory: Path) -> Iterator[None]:
    """Turns the system's errors into `StoreError`."""
    try:
        yield
    except OSError as error:
        raise error_in(directory, error) from None
