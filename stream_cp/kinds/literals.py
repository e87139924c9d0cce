"""Reads a list or a map as Python and NumPy print it. Nothing is evaluated."""

import ast
import json
import re
import warnings
from typing import Any

# How such text can begin.
OPENINGS = ("{", "[", "(", "array(")

# Text, which is passed over, and what NumPy prints that is no literal: calls, types, nan and missing commas.
_NUMPY = re.compile(
    r"""(?P<text>'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+")|(?P<call>np\.\w+\(|array\(|tensor\()"""
    r"""|,\s*+dtype=[\w.'<]+|(?:np\.)?(?P<word>True|False|nan)_?|(?<=[\w.'"\]])(?P<gap>\s++)(?=[-+\w.'"\[])"""
)


def from_python(text: str) -> Any:
    """The value that the text spells, in JSON's types. Raises ValueError unless it is such a literal.

    >>> from_python("{'cat': np.float32(0.2), 1: .8}"), from_python("[[2.e-01 8.e-01]]")
    ({'cat': 0.2, '1': 0.8}, [[0.2, 0.8]])
    """
    if text.startswith("(") and "," not in text and text != "()":
        raise ValueError("not a tuple: in accounts, this is how a negative number is written")
    try:
        with warnings.catch_warnings(action="ignore"):  # of a backslash that escapes nothing
            return json.loads(json.dumps(ast.literal_eval(_NUMPY.sub(_as_python, text))))
    except (SyntaxError, TypeError, ValueError, MemoryError):
        raise ValueError("not a Python literal") from None


def _as_python(found: re.Match[str]) -> str:
    word = found["word"] and found["word"].replace("nan", "None")
    return found["text"] or word or ("(" if found["call"] else "," if found["gap"] else "")
