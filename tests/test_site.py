"""`make docs`: the manual builds as a site, and a broken link stops it."""

import json
import re
import shutil
import subprocess
import sys

import pytest

from tests.pages import ROOT


def build(project, site):
    command = [sys.executable, "-m", "mkdocs", "build", "--site-dir", site]
    return subprocess.run(command, cwd=project, capture_output=True, text=True)


def test_the_site_has_search_and_every_file_that_it_refers_to(tmp_path):
    result = build(ROOT, tmp_path)
    assert result.returncode == 0, result.stderr
    index = json.loads((tmp_path / "search" / "search_index.json").read_text())
    assert "how-to/fraud.html" in {entry["location"] for entry in index["docs"]}
    assert "mature_after" in (tmp_path / "repository/examples/fraud/config.toml.html").read_text()
    for page in set(tmp_path.rglob("*.html")) - {tmp_path / "404.html"}:
        html = page.read_text()
        assert not re.search(r'<(script|link|img)[^>]*(src|href)="(\w+:)?//', html), page
        for path in re.findall(r'<(?:a|img)\b[^>]* (?:src|href)="([^"#:]+)["#]', html):
            assert (page.parent / path).exists(), f"{page.name}: {path}"


@pytest.mark.parametrize(
    ("link", "builds"),
    [
        ("../README.md#there", True),
        ("missing.md", False),
        ("#missing", False),
        ("../examples/missing.py", False),
        ("../README.md#missing", False),
    ],
)
def test_a_broken_link_or_anchor_fails_the_build(link, builds, tmp_path):
    shutil.copytree(ROOT / "docs" / "site", tmp_path / "docs" / "site")
    (tmp_path / "mkdocs.yml").write_text((ROOT / "mkdocs.yml").read_text().partition("\nnav:")[0])
    (tmp_path / "README.md").write_text("# There\n")
    (tmp_path / "docs" / "index.md").write_text(f"[a link]({link})\n")
    result = build(tmp_path, tmp_path / "site")
    assert (result.returncode == 0, "missing" not in result.stderr) == (builds, builds), result.stderr
