"""Reads an id, group, slice, kept field, threshold or features of a record. A bad value raises ValueError."""

import json
import re
import reprlib
from math import inf
from typing import Any

import msgspec

from stream_cp.conformal.machines.base import ConfidenceMachine
from stream_cp.conformal.values import LARGEST
from stream_cp.counting.batches import ABSENT
from stream_cp.formats.debezium import FlatColumn
from stream_cp.formats.times import LikelyDays, TimeCount
from stream_cp.kinds.classifiers import MAX_CLASSES
from stream_cp.kinds.values import (
    LARGEST_FOR_A_MODEL,
    NOT_FINITE,
    Cell,
    as_class,
    as_text,
    from_cell,
    from_column,
    from_text,
)

MAX_FEATURES = 100_000
UNREADABLE = "(unreadable)"
_PLAIN_NUMBER = re.compile(r"-?(0|[1-9]\d{0,17})(\.\d+)?", re.ASCII)
_strict_json = json.JSONEncoder(separators=(",", ":"), allow_nan=False, default=str).encode


def as_id(value: Any) -> str:
    """An id as text. It is never normalised: 17 is "17", but "017" is another id."""
    if isinstance(value, bool) or not isinstance(value, (str, int)):
        hint = ": a float can have lost digits" if isinstance(value, float) else ""
        raise ValueError(f"id must be text or a whole number, not {reprlib.repr(value)}{hint}")
    return as_text(value, "id")


def as_slice(value: Any) -> str:
    """The name of a slice. It only labels a count, so no value rejects its event."""
    if value is None:
        return ABSENT
    try:
        return as_class(value)
    except ValueError:
        return UNREADABLE


def as_kept(values: dict[str, Any]) -> str:
    """The fields of `output.keep` as a JSON object. They are only copied, so no value rejects its event.

    >>> as_kept({"amount": Cell("12.50"), "shop": Cell("007"), "age": float("nan")})
    '{"amount":12.5,"shop":"007","age":null}'
    """
    plain = {
        path: json.loads(value) if type(value) is Cell and _PLAIN_NUMBER.fullmatch(value) else value
        for path, value in values.items()
    }
    try:
        return _strict_json(plain)
    except ValueError:  # JSON has no NaN or infinity
        return _strict_json(json.loads(json.dumps(plain, default=str), parse_constant=lambda _: None))


def as_threshold(value: Any, machine: ConfidenceMachine[Any]) -> Any:
    """The threshold that a service applied, in the shape that the machine's `at_threshold` takes.

    Within a map or a pair, null is infinite.
    """
    value = from_column(value)
    if not isinstance(value, (dict, list)) and _as_bound(value) == inf:
        return {} if machine.by_label else [inf, inf] if machine.tails == 2 else inf
    if machine.by_label:
        if not isinstance(value, dict) or len(value) > MAX_CLASSES:
            raise ValueError(
                f"with by_label it must map each class to its threshold, not be {reprlib.repr(value)}"
            )
        return {as_class(name): _as_bound(bound) for name, bound in value.items()}
    if machine.tails == 2:
        if not isinstance(value, list) or len(value) != 2:
            raise ValueError(f"for this score it must be a list of two numbers, not {reprlib.repr(value)}")
        return [*map(_as_bound, value)]
    return _as_bound(value)


def _as_bound(value: Any) -> float:
    number = inf if value is None else from_text(value)
    if isinstance(number, str) and number.casefold() in NOT_FINITE:
        number = float(number)
    if type(number) not in (int, float) or number != number:
        raise ValueError(f'a threshold must be a number or "Infinity", not {reprlib.repr(value)}')
    return inf if number > 4 * LARGEST else -inf if number < -4 * LARGEST else float(number)  # past any score


def as_features(value: Any) -> dict[Any, Any]:
    """Features from a map, or from a list whose indices become the names. Null and NaN are left out."""
    value = from_column(value)
    if not isinstance(value, (dict, list)) or len(value) > MAX_FEATURES:
        raise ValueError(
            f"features must be a map or list of up to {MAX_FEATURES:,}, not {reprlib.repr(value)}"
        )
    named = value.items() if isinstance(value, dict) else enumerate(value)
    features = {}
    for name, raw in named:
        feature: Any = str(raw) if type(raw) is FlatColumn else from_cell(raw)
        if isinstance(feature, Cell) and feature.casefold() in NOT_FINITE:
            feature = float(feature)
        elif isinstance(feature, (TimeCount, LikelyDays)):
            feature = int(feature)
        if type(feature) in (int, float) and abs(feature) > LARGEST_FOR_A_MODEL:
            raise ValueError(f"feature {reprlib.repr(name)} is beyond ±{LARGEST_FOR_A_MODEL:g}")
        if feature is not None and feature == feature:
            features[name] = str(feature) if isinstance(feature, str) else feature
    try:
        return _storable(features)
    except UnicodeError:
        raise ValueError("features must be UTF-8 text; a file may need --encoding") from None
    except (OverflowError, RecursionError) as error:
        raise ValueError(f"features cannot be stored: {error}") from None


def _storable(features: dict[Any, Any]) -> dict[Any, Any]:
    """The features, in types that can be stored.

    Features are stored until the label comes, so msgpack must be able to hold them.
    """
    try:
        msgspec.msgpack.encode(features)
    except TypeError:  # a map or a list that holds one of our subclasses of int and str
        features = {name: json.loads(json.dumps(feature)) for name, feature in features.items()}
        msgspec.msgpack.encode(features)
    return features


def joined(parts: list[str]) -> str:
    """The group or the id with these values. Several are escaped, so that no two lists make one name."""
    if len(parts) == 1:
        return parts[0]
    return "/".join(part.replace("%", "%25").replace("/", "%2F") for part in parts)


def parts_of(name: str, count: int) -> list[str]:
    """Undoes `joined` for so many values.

    >>> parts_of(joined(["a/b", "5%2F"]), 2)
    ['a/b', '5%2F']
    """
    return (
        [name] if count == 1 else [part.replace("%2F", "/").replace("%25", "%") for part in name.split("/")]
    )
