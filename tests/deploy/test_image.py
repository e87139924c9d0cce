import re
import tomllib

from tests.pages import ROOT


def test_the_image_installs_every_extra():
    extras = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["optional-dependencies"]
    (installed,) = re.findall(
        r"pip install .*'/source\[(.*)\]'", (ROOT / "deploy" / "Dockerfile").read_text()
    )
    assert set(installed.split(",")) == extras.keys() - {"all", "dev"}
