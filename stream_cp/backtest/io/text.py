"""Turns text into messages: as JSON Lines, a JSON array or CSV, or through the config's decoder."""

import json
import re
from collections.abc import Callable, Iterator
from functools import partial
from itertools import chain, compress, count, repeat
from typing import Any

from msgspec.structs import replace

from stream_cp.backtest.io import lines
from stream_cp.backtest.io.sources import BATCH_SIZE, Batches, Reading
from stream_cp.config.plugins import resolve
from stream_cp.conformal.mistakes import warn
from stream_cp.errors import RunError
from stream_cp.formats.parsing import check_size
from stream_cp.formats.records import BadRecord, Message
from stream_cp.formats.user_decoder import with_decoder

# A JSON array is parsed whole.
MAX_ARRAY_BYTES = 200 * 10**6
_JSON = (".json", ".jsonl", ".ndjson")
_TABLE = (".csv", ".tsv")
_BLANK = b"\xef\xbb\xbf \t\n"


def batches(text: Iterator[bytes], name: str, suffix: str, reading: Reading, *, is_pipe: bool) -> Batches:
    """`suffix` is that of the file's name. Where it does not tell the format, the first character does."""
    start = b""
    for chunk in text:
        if (start := start + chunk).strip(_BLANK + b"[") or len(start) > MAX_ARRAY_BYTES // 100:
            break
    text, start = chain([start], text), start.lstrip(_BLANK)
    blocks, key = (
        lines.blocks(text, is_pipe=is_pipe),
        f"{'labels' if reading.of_labels else 'events'}.decoder",
    )
    if path := reading.config.by_key()[key]:
        if suffix not in _TABLE:
            decoded = partial(_decoded, resolve(key, path))
            return ([*map(decoded, batch)] for batch in _one_a_line(blocks, name, reading))
        warn(f"{name} is read without {key}, since its name says that it is a table")
    if b"\0" in start.partition(b"\n")[0]:
        raise RunError(f"{name} is not {reading.encoding.upper()} text: give its --encoding, such as utf-16")
    if suffix in _TABLE or not (suffix in _JSON or re.match(rb"{|\[\s*[]{]", start)):
        from stream_cp.backtest.io import delimited  # Arrow is slow to import

        return delimited.batches(blocks, name, reading)
    if reading.columns:
        raise RunError(f"{name} is JSON, whose fields have names: leave out --columns")
    return _of_array(text, name, reading) if start.startswith(b"[") else _one_a_line(blocks, name, reading)


def _one_a_line(blocks: Iterator[lines.Block], name: str, reading: Reading) -> Batches:
    describe = partial("{}, line {}".format, name)
    for first, values in blocks:
        messages = map(
            Message, values, *map(repeat, (None, None, reading.of_labels)), count(first), repeat(describe)
        )
        yield [*compress(messages, map(bytes.strip, values))]


def _of_array(text: Iterator[bytes], name: str, reading: Reading) -> Batches:
    whole, describe = bytearray(), partial("{}, item {}".format, name)
    for chunk in text:
        whole += chunk
        if len(whole) > MAX_ARRAY_BYTES:
            raise RunError(
                f"{name} is a JSON array of over {MAX_ARRAY_BYTES:,} bytes: write one object a line"
            )
    try:
        items = json.loads(whole.decode("utf-8-sig", "surrogateescape"))
    except (ValueError, RecursionError) as error:
        raise RunError(f"{name} is not one JSON array, nor one object a line: {error}") from None
    for start in range(0, len(items), 10 * BATCH_SIZE):
        yield [
            Message(json.dumps(item).encode(), None, None, reading.of_labels, number, describe)
            for number, item in enumerate(items[start : start + 10 * BATCH_SIZE], start + 1)
        ]


def _decoded(decoder: Callable[[bytes], Any], message: Message) -> Message:
    try:
        check_size(message.value or b"")
        fields = with_decoder(decoder, message.value or b"")
    except BadRecord as error:
        return replace(message, fields=error.copy())
    return replace(message, value=None) if fields is None else replace(message, fields=fields)
