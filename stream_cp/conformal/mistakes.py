"""Warnings of likely mistakes in a user's code: calls that are valid, but cannot do what was meant."""

import inspect
import reprlib
import warnings
from collections.abc import Collection, Hashable, Mapping, Sequence
from numbers import Number
from typing import Any

import numpy as np

_FEWEST_UNNAMED = 10


def warn(message: str) -> None:
    """Issues a UserWarning at the nearest caller outside this package, however deep the call went."""
    frame, level = inspect.currentframe(), 1
    while frame and frame.f_globals.get("__name__", "").startswith(("stream_cp.", "contextlib")):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, stacklevel=level)


def warn_of_late_setting(owner: object, name: str, value: Any) -> None:
    """For an assignment to an argument that only the constructor reads."""
    if repr(value) != repr(getattr(owner, name)):  # arrays and NaN cannot be compared with ==
        kind = type(owner).__name__
        warn(f"setting {name} has no effect on a {kind} that is already made: pass it to a new one")


def never_warm(limit_name: str, limit: int, confidence_level: Any, needed: int) -> str:
    return (
        f"{limit_name} is {limit}, but a confidence_level of {confidence_level} needs {needed} scores"
        f" with these settings, so its regions will be warming_up for ever: raise {limit_name}"
    )


def mismatch_of_types(label: Hashable, classes: Collection[Hashable]) -> str | None:
    """A message if the label seems to be one of the predicted classes, but of another type.

    That is so if a class is spelt like it and is not equal to it, or if no class is of a comparable type.

    >>> print(mismatch_of_types(1, ["0", "1"])[:58])
    the label 1 is of type int, but the predicted class '1' is
    >>> mismatch_of_types(2.0, [0, 1]), mismatch_of_types("other", ["cat", 7])
    (None, None)
    """
    family = _family(label)
    others = [each for each in classes if type(each) is not type(label) and _family(each) is not family]
    suspects = [each for each in others if str(each) == str(label) and each != label]
    if not suspects and len(others) == len(classes) and label not in classes:
        suspects = others
    if not suspects:
        return None
    return (
        f"the label {label!r} is of type {type(label).__name__}, but the predicted class {suspects[0]!r} is"
        f" of type {type(suspects[0]).__name__}. They never match, so sets will hold every class:"
        " convert one or the other"
    )


class UnnamedLabels:
    """Warns once of labels that the predictions never name, which makes sets hold every class.

    A model's likeliest few classes leave out some labels too, but they vary from one prediction to the next.
    """

    def __init__(self) -> None:
        self._named: set[Hashable] = set()
        self._labels, self._warned = 0, False

    def note(self, label: Hashable, probabilities: Mapping[Any, float], allowed: float, times: int) -> None:
        """Takes a label, so many `times`, to which this prediction gave no probability.

        `allowed` is the number of misses that the level allows, among the scores so far.
        """
        if self._warned:
            return
        named = {name for name, probability in probabilities.items() if probability}
        self._named, self._labels = named, times + self._labels * (named == self._named)
        message = mismatch_of_types(label, probabilities)
        if not message and len(named) > 1 and self._labels >= max(_FEWEST_UNNAMED, allowed):
            message = (
                f"no prediction names the label {label!r}, so sets will hold every class: they name"
                f" {reprlib.repr([*probabilities])}. Spell the labels and the classes alike"
            )
        if message:
            self._warned = True
            warn(message)


def _family(value: Hashable) -> type:
    """Values of one family can be equal, as 1 and 1.0 are."""
    if isinstance(value, Number | np.bool_):
        return Number
    return str if isinstance(value, str) else type(value)


class RepeatedUpdates:
    """Notices that a region is updated more than once, in constant time and memory, and warns once.

    It remembers the last region, and one more that is replaced at doubling intervals (as in Brent's cycle
    detection). So it catches an immediate repeat at once, and a habit of repeats at any distance in the end.
    """

    __slots__ = ("_countdown", "_interval", "_last", "_sample", "_warned")

    def __init__(self) -> None:
        self._last: object = None
        self._sample: object = None
        self._countdown, self._interval = 0, 1
        self._warned = False

    def note(self, region: object) -> None:
        if region is self._last or region is self._sample:
            self._warn_once()
        self._last = region
        if self._countdown:
            self._countdown -= 1
        else:
            self._sample = region
            self._countdown = self._interval = 2 * self._interval

    def expect(self, region: object) -> None:
        """Takes a region that was updated in bulk as the last one, since it may be about to come again."""
        self._last = region

    def note_many(self, regions: Sequence[object], *, repeated: bool = False) -> None:
        """Notes the regions of one call. `repeated` says that the caller has already found a repeat."""
        ids = set(map(id, regions))
        if repeated or len(ids) < len(regions) or id(self._last) in ids or id(self._sample) in ids:
            self._warn_once()
        if regions:
            self.note(regions[-1])

    def _warn_once(self) -> None:
        if not self._warned:
            self._warned = True
            warn(
                "update was called again with the same region. Each call adds a score to the pool, and"
                " copies void the guarantee: predict each event, and update its region once"
            )
