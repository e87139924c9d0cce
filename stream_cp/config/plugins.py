"""Functions that a config names as "module:function"."""

import pkgutil
from collections.abc import Callable
from typing import Any

from stream_cp.errors import UsageError


def resolve(key: str, name: str) -> Callable[..., Any]:
    try:
        found: Callable[..., Any] = pkgutil.resolve_name(name)
    except Exception as error:
        raise UsageError(f"{key}: cannot import {name!r}: {type(error).__name__}: {error}") from None
    if not callable(found):
        raise UsageError(
            f'{key} must name a function, as in "mypackage.models:make", and {name!r} is not one'
        )
    return found
