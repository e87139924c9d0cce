"""The package's metadata."""

import tomllib

from tests.pages import ROOT


def test_the_extra_all_has_every_extra_that_a_user_may_want():
    extras = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["optional-dependencies"]
    assert extras["all"] == [f"stream-cp[{','.join(sorted(extras.keys() - {'all', 'dev'}))}]"]
