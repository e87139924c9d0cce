"""From a TOML file or a dict, the environment and `key=value` overrides to a checked `Config`."""

import difflib
import os
import re
import tomllib
from collections.abc import Iterable, Iterator, Mapping
from functools import cache
from pathlib import Path
from typing import Any, Literal, get_args, get_origin

import msgspec

from stream_cp.config import rules
from stream_cp.config.schema import Config
from stream_cp.config.section import Section
from stream_cp.conformal.values import plain
from stream_cp.errors import UsageError
from stream_cp.kinds import KINDS

_A_PATH = (
    "it must be the name of a field, a dotted path, @key, @key.NAME or @headers.NAME, and not be empty."
    " Slices may also be @hour or @weekday"
)
_A_COLUMN_TYPE = 'a type must be "text", or like "numeric(8, 2)"'


def load(path: Path | None = None, overrides: Iterable[str] = ()) -> Config:
    """Reads and checks a config. Overrides look like `calibration.smoothed=true`, and later ones win."""
    return from_settings(settings(path, overrides))


def settings(
    source: str | os.PathLike[str] | Mapping[str, Any] | None, overrides: Iterable[str] = ()
) -> dict[str, Any]:
    """The values by dotted key. `source` is a TOML file, or a dict that is nested or has dotted keys."""
    table = (
        plain(source) if isinstance(source, Mapping) else _read(Path(source).expanduser()) if source else {}
    )
    return dict(_flatten(table)) | dict(map(parse_override, overrides))


def from_settings(given: Mapping[str, Any]) -> Config:
    """Checks the values, which are by dotted key. None stands for a key's default."""
    given = {key: value for key, value in given.items() if value is not None}
    if "task" not in given:
        raise UsageError(
            f"task is not set: pass --task, or set it in the config, to one of {', '.join(KINDS)}"
        )
    tree: dict[str, Any] = {}
    for key, value in given.items():
        *sections, name = key.split(".", 2)
        table = tree
        for section in sections:
            table = table.setdefault(section, {})
        table[name] = value
    try:
        config = msgspec.convert(tree, Config, strict=False)
    except msgspec.ValidationError as error:
        cause, _, place = str(error).partition(" - at `$.")
        key = place.rstrip("`")
        if "matching regex" in cause:
            cause = _A_COLUMN_TYPE if "column_types" in key else _A_PATH if "@key" in cause else cause
        cause = cause.replace(
            "Expected `str` of length >= 1", "it must not be empty: leave it out for its default"
        )
        if get_origin(kind := keys().get(key)) is Literal:
            cause += f"; choose from {', '.join(get_args(kind))}"
        if key == "resets" or ("unknown field" in cause and key.startswith("resets[")):
            cause += (
                "; an entry begins with [[resets]], and has a name, and may list groups, labels or variants"
            )
        raise UsageError(f"{key or 'config'}: {cause}") from None
    try:
        rules.check(config)
    except ValueError as error:
        raise UsageError(f"config: {error}") from None
    return config


@cache
def keys(section: type[Section] = Config, prefix: str = "") -> dict[str, Any]:
    """Every dotted key, with its type."""
    found = {}
    for field in msgspec.structs.fields(section):
        if isinstance(field.type, type) and issubclass(field.type, Section):
            found.update(keys(field.type, f"{prefix}{field.name}."))
        else:
            found[prefix + field.name] = field.type
    return found


def _read(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise UsageError(f"cannot read {path}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise UsageError(f"{path} is not UTF-8 text: save it as UTF-8") from None
    except (ValueError, RecursionError) as error:
        raise UsageError(f"{path} is not valid TOML: {error}") from None


def _flatten(table: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for name, value in table.items():
        key = prefix + name
        if isinstance(value, dict) and (key not in keys() or key == "kafka.options"):
            yield from _flatten(value, key + ".")
        else:
            check_key(key)
            yield key, _from_environment(key, value)


def parse_override(override: str) -> tuple[str, Any]:
    key, equals, text = override.partition("=")
    key, text = key.strip().replace('"', ""), text.strip()
    if not equals:
        raise UsageError("--set takes key=value, as in calibration.smoothed=true")
    kind = check_key(key)
    if text == "none" and key.endswith(".decoder"):
        return key, None
    try:
        value = tomllib.loads(f"value = {text}")["value"]
        if not isinstance(value, str):
            msgspec.convert(value, kind)
    except (ValueError, RecursionError, msgspec.ValidationError):
        value = text  # bare text needs no quotes, even where it looks like a number
    return key, _from_environment(key, value)


def check_key(key: str) -> Any:
    """The key's type. Raises `UsageError` if there is no such key."""
    known = keys()
    if key.startswith("kafka.options."):
        return str | list[Any]  # each client turns text into the number that it wants
    if key in known and key != "kafka.options":
        return known[key]
    same_name = [other for other in known if other.rpartition(".")[2] == key.rpartition(".")[2]]
    nearest = difflib.get_close_matches(key, same_name or known, n=1, cutoff=0)
    raise UsageError(f"unknown config key {key!r}: did you mean {nearest[0]}?")


def _from_environment(key: str, value: Any) -> Any:
    def lookup(match: re.Match[str]) -> str:
        if match[1] not in os.environ:
            raise UsageError(f"{key} reads the environment variable {match[1]}, which is not set")
        return os.environ[match[1]]

    if isinstance(value, dict):
        return {name: _from_environment(key, item) for name, item in value.items()}
    if isinstance(value, list):
        return [_from_environment(key, item) for item in value]
    return re.sub(r"\$\{(\w+)\}", lookup, value) if isinstance(value, str) else value
