"""The manual's Markdown, taken apart."""

import re
from pathlib import Path

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]

_BLOCK = re.compile(r"```(\w*)\n(.*?)```", re.DOTALL)


def blocks(text, language):
    return [block for its_language, block in _BLOCK.findall(text) if its_language == language]


def code(text):
    r"""Each line of a shell block, and each span in backticks.

    >>> code("Try `make\nhelp`.\n```sh\nls \\\n  -l\n```\n```python\n`no`\n```")
    ['ls -l', 'make help']
    """
    shell = "".join(block for language in ("sh", "bash", "console", "") for block in blocks(text, language))
    found = shell.replace("\\\n", "").splitlines() + re.findall(r"`([^`]+)`", _prose(text))
    return [" ".join(each.split()) for each in found]


def links(text):
    """Only those within the project.

    >>> links('[a](b.md#c), [d](https://example.org), <img src="e.png">')
    ['b.md#c', 'e.png']
    """
    return [link for link in re.findall(r'(?:\]\(|src=")([^)"]+)', _prose(text)) if "://" not in link]


def anchors(text):
    """As GitHub makes them of headings.

    >>> anchors("## Is 5.8% of `a_b` well-off?")
    ['is-58-of-a_b-well-off']
    """
    headings = re.findall(r"^#+ (.*)", _prose(text), re.MULTILINE)
    return [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


def _prose(text):
    return _BLOCK.sub("", text)
