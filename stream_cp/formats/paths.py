"""Finding a field in a record, by the path that the config gives."""

import json
import re
from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from typing import Any

from stream_cp.formats.parsing import Tombstone, from_json, unwrap
from stream_cp.formats.records import BadRecord, Message
from stream_cp.kinds.values import UNAVAILABLE, Cell, from_column

Finder = Callable[[dict[str, Any], Message], Any]

_INDEX = re.compile("[0-9]{1,9}")


def finder(
    path: str | Mapping[str, str], other_paths: Collection[str | None] = (), whole: Collection[str] = ()
) -> Finder:
    """A function that looks up a dotted path, "@key", "@headers.NAME", "PREFIX*" or a map of such paths.

    It gives None for a field that is absent. A number in a dotted path indexes a list. "PREFIX*" leaves out
    the fields of `other_paths`, and takes the prefix off each name that is not in `whole`.
    """
    if not isinstance(path, str):
        parts = {name: finder(part) for name, part in path.items()}
        return lambda fields, message: unless_all_null(
            {name: find(fields, message) for name, find in parts.items()}
        )
    if path == "@key":
        return lambda _, message: _key(message)
    if path.startswith("@key."):
        inner = finder(path.removeprefix("@key."))
        return lambda _, message: inner(key, message) if isinstance(key := _key(message), dict) else None
    if path.endswith("*"):
        prefix = path[:-1].casefold()
        longer = (
            *(
                each[:-1].casefold()
                for each in other_paths
                if each and each[-1] == "*" and len(each) > len(path)
            ),
        )
        return lambda fields, _: unless_all_null(
            {
                name if name in whole else name[len(prefix) :]: value
                for name, value in fields.items()
                if name.casefold().startswith(prefix)
                and name not in other_paths
                and not name.casefold().startswith(longer)
            }
        )
    if path.startswith("@headers."):
        name = path.removeprefix("@headers.")
        return lambda _, message: _cell(dict(message.headers).get(name))
    if "." not in path:
        return lambda fields, _: fields.get(path)
    steps = path.split(".")

    def find(fields: Any, _: Message) -> Any:
        if path in fields:
            return fields[path]
        for step in steps:
            if isinstance(fields, str):
                if fields == UNAVAILABLE:
                    break
                fields = from_column(fields) if fields.startswith(("{", "[")) else None
            if isinstance(fields, list):
                fields = fields[int(step)] if _INDEX.fullmatch(step) and int(step) < len(fields) else None
            else:
                fields = fields.get(step) if isinstance(fields, dict) else None
        return fields

    return find


def is_top_level(path: object) -> bool:
    """Whether the path is just the name of a field at the top of a record."""
    return isinstance(path, str) and not re.search(r"\.|^@|\*\Z", path)


def unless_all_null(gathered: dict[str, Any]) -> dict[str, Any] | None:
    return gathered if any(value is not None for value in gathered.values()) else None


def _key(message: Message) -> Any:
    """A message's key as its schema gives it, as text, or as JSON. Other bytes stay bytes."""
    raw, parsed = message.key, message.parsed_key
    if raw is None or not (parsed is None or isinstance(parsed, BadRecord)):
        return parsed
    text = raw[5:] if raw[:1] == b"\0" and raw[5:6] in (b"{", b'"') else raw
    with suppress(ValueError, BadRecord, Tombstone):
        if text[:1] == b"{":
            key = unwrap(from_json(text))
            return key["payload"] if key.keys() == {"schema", "payload"} else key  # a key of one value
        if text[:1] == b'"':
            return json.loads(text)
    if parsed is not None:
        raise parsed.copy()
    return raw if re.search(b"[\0-\x1f]", raw) else _cell(raw)


def _cell(raw: bytes | None) -> Cell | None:
    return None if raw is None else Cell(raw.decode(errors="surrogateescape"))
