"""A stream of bytes as blocks of numbered lines of UTF-8, whatever its encoding and line endings."""

import codecs
import io
from collections.abc import Iterable, Iterator
from itertools import dropwhile
from typing import NamedTuple

from stream_cp.formats.records import MAX_RECORD_BYTES

_CHUNK_BYTES = 2**18
# A file's block ends at either of these.
_MOST_LINES, _MOST_BYTES = 30_000, 2**23


class Block(NamedTuple):
    """Some lines without their line breaks, and the number of the first."""

    first: int
    lines: list[bytes]


def chunks(stream: io.BufferedIOBase, encoding: str) -> Iterator[bytes]:
    """The text as it comes. Bytes that do not decode are kept, so that they spoil only their own record."""
    decoder = io.IncrementalNewlineDecoder(codecs.getincrementaldecoder(encoding)("surrogateescape"), True)
    data = b"?"
    while data:
        data = stream.read1(_CHUNK_BYTES)
        yield decoder.decode(data, final=not data).encode(errors="surrogateescape")


def blocks(text: Iterable[bytes], *, is_pipe: bool) -> Iterator[Block]:
    """A pipe's lines are given as soon as they have come, and so are those before a file's damage.

    A line over the limit on a record is cut just past it, so that it is refused and never fills memory.
    """
    first, lines, size = 1, list[bytes](), 0
    try:
        for some, length in _lines(text):
            lines += some
            size += length
            if lines and (is_pipe or len(lines) >= _MOST_LINES or size >= _MOST_BYTES):
                yield Block(first, lines)
                first, lines, size = first + len(lines), [], 0
    except Exception:
        yield Block(first, lines)
        raise
    if lines:
        yield Block(first, lines)


def at_least(count: int, given: Iterator[Block]) -> Block:
    """The next blocks as one, of so many lines if there are as many, from the first that is not blank."""
    first, lines = 1, list[bytes]()
    for block in given:
        lines += block.lines if lines else dropwhile(lambda line: not line.strip(), block.lines)
        first = block.first + len(block.lines) - len(lines)
        if len(lines) >= count:
            break
    return Block(first, lines)


def _lines(text: Iterable[bytes]) -> Iterator[tuple[list[bytes], int]]:
    """The lines that each chunk completes, and its length. Joined files have a byte order mark in between."""
    unfinished, most, mark = b"", MAX_RECORD_BYTES + 1, codecs.BOM_UTF8
    for chunk in text:
        chunk = (unfinished[:most] + chunk).removeprefix(mark).replace(b"\n" + mark, b"\n")
        *lines, unfinished = chunk.split(b"\n")
        yield [line[:most] for line in lines] if len(chunk) > most else lines, len(chunk)
    if unfinished:
        yield [unfinished[:most]], 0
