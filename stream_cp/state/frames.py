"""The envelope of stored state: a stream of frames, each with the format's version and a checksum.

    "SCPS" | version, 2 bytes | length, 4 bytes | CRC-32, 4 bytes | body       (little-endian)

The checksum runs on from frame to frame within one save, so a frame that is lost, repeated or out of place is
caught as surely as one that is damaged.
"""

import struct
from collections.abc import Iterable, Iterator
from zlib import crc32

from stream_cp.errors import RunError

# A save has the lowest format that can hold it, so that only a release that would misread it refuses it.
# Format 2 marks a snapshot in the changelog that has deltas between its pieces. Format 3 is a delta that
# patches the checkpoint before it. Format 4 is such a delta that is deflated. Format 5 is an entry of a
# job's journal, which follows a snapshot in its file.
PLAIN, INTERLEAVED, PATCHING, DEFLATED, JOURNALED = 1, 2, 3, 4, 5
VERSION = JOURNALED

MAGIC = b"SCPS"
_HEADER = struct.Struct("<4sHII")
HEADER_BYTES = _HEADER.size
# How each entry of a journal begins.
JOURNAL_MARK = _HEADER.pack(MAGIC, JOURNALED, 0, 0)[:6]


class StateError(RunError):
    """Stored state cannot be used. The message completes a sentence whose subject is that state."""


class TooNew(StateError):
    """A later release wrote it."""


class Wrapper:
    """Makes the frames of one save, one at a time."""

    def __init__(self, version: int) -> None:
        self._version, self._checksum = version, 0

    def frame(self, body: bytes) -> bytes:
        self._checksum = crc32(body, self._checksum)
        return _HEADER.pack(MAGIC, self._version, len(body), self._checksum) + body


def wrap(bodies: Iterable[bytes], version: int = PLAIN) -> Iterator[bytes]:
    return map(Wrapper(version).frame, bodies)


class Unwrapper:
    """Takes the bytes of one save in pieces of any size, and gives back whole bodies."""

    def __init__(self) -> None:
        self.unread = bytearray()
        # The format of the last body given.
        self.version = PLAIN
        self._checksum = 0

    def feed(self, data: bytes) -> Iterator[bytes]:
        self.unread += data
        if not MAGIC.startswith(self.unread[:4]):
            raise StateError("is damaged, or is not stream-cp's")
        while len(self.unread) >= _HEADER.size:
            magic, version, length, checksum = _HEADER.unpack_from(self.unread)
            if magic != MAGIC or not version:
                raise StateError("is damaged: a frame has no header")
            if version > VERSION:
                raise TooNew(f"has format {version}, and this release reads up to {VERSION}: upgrade")
            end = _HEADER.size + length
            if len(self.unread) < end:
                return
            body = bytes(self.unread[_HEADER.size : end])
            del self.unread[:end]
            self._checksum = crc32(body, self._checksum)
            if self._checksum != checksum:
                raise StateError("is damaged: a checksum does not match")
            self.version = version
            yield body
