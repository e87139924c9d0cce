"""Reads a list or a map as Python and NumPy print it, by rewriting it as JSON. Nothing is evaluated."""

import json
import re
from typing import Any

# How such text can begin.
OPENINGS = ("{", "[", "(", "array(")

_TOKEN = re.compile(
    r"""
    (?P<call>(?:np\.\w+|array|tensor)\()
    | (?P<skipped>[\s,]+|dtype=[\w.]+)
    | (?P<text>'(?:[^'\\]|\\['\\])*'|"(?:[^"\\]|\\["\\])*")
    | (?P<number>[+-]?(?:\d+\.?\d*|\.\d+)(?:[eE][+-]?\d+)?(?![\w.+-]))
    | (?P<word>(?:np\.)?(?:True|False|None|nan)_?)
    | (?P<mark>[][{}():])
    """,
    re.VERBOSE | re.ASCII,
)
_WORDS = {"True": True, "False": False, "None": None, "nan": None}
_CLOSING = {"[": "]", "{": "}", "(": "]"}


def from_python(text: str) -> Any:
    """The value that the text spells.

    Raises ValueError unless the text holds only numbers, strings, lists, tuples, arrays and maps.

    >>> from_python("{'cat': np.float32(0.2), 1: .8}"), from_python("[[2.e-01 8.e-01]]")
    ({'cat': 0.2, '1': 0.8}, [[0.2, 0.8]])
    """
    if text.startswith("(") and "," not in text and text != "()":
        raise ValueError("not a tuple: in accounts, this is how a negative number is written")
    pieces: list[str] = []
    closers: list[str] = []
    at = 0
    while token := _TOKEN.match(text, at):
        at, kind, found = token.end(), token.lastgroup, token[0]
        if kind == "call":
            closers.append("")
        elif found in (")", "]", "}"):
            if not closers:
                break
            pieces += filter(None, [closers.pop()])
        elif found == ":" and pieces:
            key = json.loads(pieces.pop())
            pieces += [json.dumps(key if isinstance(key, str) else json.dumps(key)), ":"]
        elif kind != "skipped":
            pieces += [","] * (bool(pieces) and pieces[-1] not in "[{:")
            pieces.append(found.replace("(", "[") if kind == "mark" else json.dumps(_value(kind, found)))
            closers += filter(None, [_CLOSING.get(found)])
    if token or at < len(text) or closers:
        raise ValueError("not a Python literal")
    return json.loads("".join(pieces))


def _value(kind: str | None, found: str) -> Any:
    if kind == "text":
        return re.sub(r"\\(.)", r"\1", found[1:-1])
    if kind == "number":
        return int(found) if found.lstrip("+-").isdecimal() else float(found)
    return _WORDS[found.removeprefix("np.").removesuffix("_")]
