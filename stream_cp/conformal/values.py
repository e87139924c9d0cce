"""What counts as a prediction and as a label. Each check raises a ValueError that names the value."""

import reprlib
from collections.abc import Collection, Hashable, Iterable, Mapping, Sequence
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from fractions import Fraction
from itertools import repeat
from math import exp, inf
from numbers import Integral, Real
from operator import is_
from pathlib import PurePath
from typing import Any

import numpy as np

from stream_cp.plurals import counted

# Far enough inside the floats that no score, and no end of an interval, can overflow.
LEAST, LARGEST = -1e300, 1e300

# How far outside [0, 1] smoothing or rounding may leave a probability.
_ROUNDING = 1e-3
# In seconds, this is in the year 5138. In milliseconds it is in 1973.
_LATEST = 1e11
_NUMBERS: tuple[type[Any], ...] = (float, int, Real, Decimal)


class Closed(dict[Any, float]):
    """Probabilities that came as a list or a number, and so name every class that the label can be."""


def is_closed(prediction: Any) -> bool:
    """A map leaves room for classes that it does not mention. A list or a number does not."""
    kind = type(prediction)
    return kind is not dict and (kind is Closed or not isinstance(in_plain_shape(prediction), Mapping))


def in_plain_shape(prediction: Any) -> Any:
    """A map, a list or a number, for a prediction in one of the other shapes that models give.

    Those are a row of a frame, and a list of named scores, as from a text classifier or a language model.

    >>> in_plain_shape([{"label": "dog", "score": 0.7}]), in_plain_shape([{"token": "A", "logprob": 0}])
    ({'dog': 0.7}, {'A': 1.0})
    """
    if hasattr(prediction, "iloc") and prediction.ndim == 1:
        return prediction.to_dict()
    if isinstance(prediction, dict):
        items = prediction.get("top_logprobs", [prediction])
    else:
        items = (
            prediction[0] if type(prediction) is list and [*map(type, prediction)] == [list] else prediction
        )
    if not (isinstance(items, (list, tuple, np.ndarray)) and np.iterable(items) and len(items)):
        return prediction
    if all(isinstance(item, dict) and "token" in item and "logprob" in item for item in items):
        return _of_tokens(items)
    if all(
        isinstance(item, dict) and type(item.get("label")) in (str, int) and "score" in item for item in items
    ):
        if len(found := {item["label"]: item["score"] for item in items}) < len(items):
            raise ValueError(f"prediction names one class twice: {reprlib.repr(prediction)}")
        return found
    return prediction


def _of_tokens(items: Iterable[dict[str, Any]]) -> dict[str, float]:
    """A language model spells one answer with a space before it and without, so those add up."""
    found: dict[str, float] = {}
    for item in items:
        if (name := str(item["token"] or "").strip()) and item["logprob"] not in (None, -inf):
            found[name] = found.get(name, 0.0) + exp(min(as_number(item["logprob"], "a logprob"), 1.0))
    return found


def as_number(value: Any, name: str) -> float:
    if type(value) is float and LEAST <= value <= LARGEST:
        return value
    if isinstance(value, (timedelta, np.timedelta64)):
        raise ValueError(
            f"{name} must be a number, not a {type(value).__name__}: give it in a unit, such as seconds"
        )
    if isinstance(value, _NUMBERS) and not isinstance(value, bool):
        number = value if isinstance(value, int) else float(value)
        if LEAST <= number <= LARGEST:
            return float(number)
    raise ValueError(f"{name} must be a finite number within ±{LARGEST:g}, not {reprlib.repr(value)}")


def as_seconds(time: Any) -> float:
    """A time as seconds since 1970. One without a zone is taken to be in UTC.

    >>> as_seconds(datetime(1970, 1, 1, 1)), as_seconds(np.datetime64("1970-01-02")), as_seconds(60)
    (3600.0, 86400.0, 60.0)
    """
    seconds = time
    if isinstance(time, np.datetime64):
        seconds = (time - np.datetime64(0, "s")) / np.timedelta64(1, "s")
    elif isinstance(time, date) and time == time:  # pandas' NaT is a date
        moment = time if isinstance(time, datetime) else datetime(time.year, time.month, time.day)
        seconds = (moment if moment.tzinfo else moment.replace(tzinfo=UTC)).timestamp()
    if (
        isinstance(seconds, _NUMBERS)
        and not isinstance(seconds, (bool, np.timedelta64))
        and abs(seconds) < _LATEST
    ):
        return float(seconds)
    raise ValueError(
        f"time must be a datetime, or seconds (not milliseconds) since 1970, not {reprlib.repr(time)}"
    )


def as_probabilities(prediction: Any, classes: Sequence[Hashable]) -> dict[Any, float]:
    """A probability for each class, from a map, a list in the order of `classes`, or one number.

    >>> as_probabilities(0.25, ["ham", "spam"])
    {'ham': 0.75, 'spam': 0.25}
    """
    if hasattr(prediction, "iloc"):
        check_names_agree(names := [*prediction.index], classes)
        prediction = prediction.tolist() if names == [*range(len(classes))] else prediction
    if isinstance(prediction := in_plain_shape(prediction), (dict, Mapping)):
        probabilities = _checked(_present(prediction))
        for label in classes:
            probabilities.setdefault(label, 0.0)
        return probabilities
    if isinstance(prediction, (list, tuple, np.ndarray)):
        if len(prediction) != len(classes):
            listed = counted(len(prediction), "probability", "probabilities")
            raise ValueError(f"prediction lists {listed}, but `classes` names {len(classes)}")
        return _checked(dict(zip(classes, prediction, strict=True)))
    probability = _as_probability(prediction)
    if len(classes) not in (0, 2):
        raise ValueError(
            f"prediction is one number, which fits two classes, but `classes` has {len(classes)}"
        )
    first, second = classes or (0, 1)
    return {first: 1 - probability, second: probability}


def check_names_agree(names: Sequence[Any], classes: Sequence[Hashable]) -> None:
    """Refuses the columns 0, 1, ... where they would mean one class by name, and another by position."""
    by_position = [*map(str, classes)]
    if (
        names == [*range(len(classes))]
        and [*map(str, names)] != by_position
        and {*map(str, names)} == {*by_position}
    ):
        raise ValueError(
            f"the columns {names} could be classes, or positions in `classes`, {[*classes]}: name them after"
            " their classes and put them in that order, or pass an array"
        )


def are_plain_probabilities(prediction: dict[Any, Any]) -> bool:
    for value in prediction.values():  # noqa: SIM110 (`all` takes twice as long)
        if not (type(value) is float and value >= 0.0 and value <= 1.0):
            return False
    return True


def check_class(label: Any, closed_classes: Collection[Hashable] | None) -> None:
    if label is None or label != label:
        raise ValueError(f"label must be a class, not {label!r}")
    if closed_classes is not None and label not in closed_classes:
        known = reprlib.repr(list(closed_classes))
        raise ValueError(f"label {reprlib.repr(label)} is not one of `classes`, {known}")


def check_group(group: Any) -> None:
    try:
        hash(group)
    except TypeError:
        raise ValueError(
            f"group must be hashable, as text or a tuple is, not {reprlib.repr(group)}"
        ) from None
    if group != group:
        raise ValueError(f"group must equal itself, and {group!r} does not: replace missing values with None")


def check_count(value: Any, name: str) -> None:
    if not isinstance(value, Integral) or isinstance(value, (bool, np.timedelta64)) or int(value) < 1:
        raise ValueError(f"{name} must be a whole number from 1 up, not {value!r}")


def as_counts(value: Any, name: str) -> Any:
    """A whole number from 0 up, or an array of them."""
    counts = np.asarray(value)
    if counts.size and (counts.dtype.kind not in "iu" or counts.min() < 0 or counts.max() > 2**53):
        raise ValueError(f"{name} must be a whole number from 0 to 2**53, not {reprlib.repr(value)}")
    return counts.astype(np.int64)


def check_part(part: Any, name: str, whole: Any, whole_name: str) -> None:
    if as_counts(part, name).ndim or as_counts(whole, whole_name).ndim:
        raise ValueError(f"{name} and {whole_name} must each be one number")
    if part > whole:
        raise ValueError(f"{name} cannot exceed {whole_name}, but they are {part:,} and {whole:,}")


def as_share(value: Any, name: str) -> Fraction:
    """A number between 0 and 1, read exactly as it is written: 0.05 is 1/20."""
    if not isinstance(value, _NUMBERS) or value != value or not 0 < value < 1:
        raise ValueError(f"{name} must be a number between 0 and 1, such as 0.05, not {reprlib.repr(value)}")
    return Fraction(str(value))


def as_limits(clip: Any, name: str) -> tuple[float, float]:
    """The least and the greatest possible label. None stands for no limit."""
    if clip is None:
        return -inf, inf
    if not isinstance(clip, (tuple, list)) or len(clip) != 2:
        raise ValueError(f"{name} must be a pair, such as (0, None), not {clip!r}")
    floor = -inf if clip[0] in (None, -inf) else as_number(clip[0], f"{name}'s lower limit")
    ceiling = inf if clip[1] in (None, inf) else as_number(clip[1], f"{name}'s upper limit")
    if floor >= ceiling:
        raise ValueError(f"{name}'s lower limit must be below its upper, not {clip!r}")
    return floor, ceiling


def check_distinct(classes: Any, name: str) -> None:
    if len(set(classes)) < len(classes):
        raise ValueError(f"{name} names a class twice: {list(classes)}")


def check_choice(value: Any, name: str, choices: Collection[str]) -> None:
    if not isinstance(value, str) or value not in choices:
        raise ValueError(f"{name} must be one of {', '.join(map(repr, choices))}, not {value!r}")


def as_score(value: Any) -> float:
    """Checks the score that a user's function returned. Infinity is allowed."""
    if isinstance(value, _NUMBERS) and value == value and value > -inf:
        return float(value)
    raise ValueError(f"the score function must return a number above -inf, not {reprlib.repr(value)}")


def _present(prediction: Mapping[Any, Any]) -> dict[Any, Any]:
    """Where maps with different classes are stored in one column, each has null for those that it lacks."""
    if any(map(is_, prediction.values(), repeat(None))):
        return {label: value for label, value in prediction.items() if value is not None} or {**prediction}
    return {**prediction}


def _checked(probabilities: dict[Any, Any]) -> dict[Any, float]:
    if are_plain_probabilities(probabilities):
        return probabilities
    return {label: _as_probability(value) for label, value in probabilities.items()}


def _as_probability(value: Any) -> float:
    if isinstance(value, float) and 0.0 <= value <= 1.0:
        return float(value)
    is_number = (
        isinstance(value, _NUMBERS) and not isinstance(value, (bool, np.timedelta64)) and value == value
    )
    if is_number and -_ROUNDING <= value <= 1 + _ROUNDING:
        return min(max(float(value), 0.0), 1.0)
    raise ValueError(f"prediction must hold probabilities in [0, 1], not {reprlib.repr(value)}")


def plain(value: Any) -> Any:
    """A value from Python in the types of TOML and JSON, as far as it has an equal there."""
    if isinstance(value, Mapping):
        return {str(name): plain(item) for name, item in value.items()}
    if isinstance(value, (list, tuple)):
        return [*map(plain, value)]
    if isinstance(value, PurePath):
        return str(value)
    if isinstance(value, timedelta):
        return f"{value.total_seconds():f}s"
    return value.tolist() if hasattr(value, "tolist") else value  # NumPy's arrays and scalars
