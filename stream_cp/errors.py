"""Errors meant for the user's eyes: one sentence that names the cause and the place."""

from collections.abc import Iterator
from contextlib import contextmanager


class UsageError(Exception):
    """The command line or the config is wrong."""


class RunError(Exception):
    """The work cannot go on, and trying again would not help."""


@contextmanager
def as_value_errors() -> Iterator[None]:
    """Raises a `UsageError` or a `RunError` as a ValueError.

    The package's own error types are private. Their one sentence is all that a Python caller needs.
    """
    try:
        yield
    except (UsageError, RunError) as error:
        raise ValueError(str(error)) from None
