"""What pyproject.toml requires. As a program, it prints the lowest `python`, or the `floors` as pins."""

import sys
import tomllib

from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name

from tests.pages import ROOT

PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
# Spark is too large for `all`, and is tested in a venv of its own.
APART = ("all", "dev", "spark")
EXTRAS = {name: each for name, each in PROJECT["optional-dependencies"].items() if name not in APART}
# Those of the product and of its extras, by the library's name.
REQUIREMENTS = {
    canonicalize_name(requirement.name): requirement
    for group in (PROJECT["dependencies"], *EXTRAS.values())
    for requirement in map(Requirement, group)
}


def bound(specifiers, operator):
    """
    >>> bound(SpecifierSet(">=1.2,<2"), "<"), bound(SpecifierSet(">=1.2"), "<")
    ('2', None)
    """
    return next((each.version for each in specifiers if each.operator == operator), None)


def needed_on(python):
    """The requirements that `pip install '.[all]'` meets on that version of Python, such as "3.12"."""
    place = {"python_version": python}
    return {
        name: each for name, each in REQUIREMENTS.items() if not each.marker or each.marker.evaluate(place)
    }


if __name__ == "__main__":
    floors = "\n".join(f"{name}=={bound(each.specifier, '>=')}" for name, each in REQUIREMENTS.items())
    print({"floors": floors, "python": bound(SpecifierSet(PROJECT["requires-python"]), ">=")}[sys.argv[1]])
