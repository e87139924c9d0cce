"""Tests a config against its topics, for `stream-cp check`, and reads stored state, for `stream-cp state`."""

from typing import Literal, NamedTuple

Grade = Literal["ok", "warn", "fail"]


class Finding(NamedTuple):
    """One line that `check` prints. A line with no subject gives details of the line before it."""

    grade: Grade
    subject: str
    text: str
