"""MkDocs hooks that make links out of docs/ work on the site as they do in a clone.

Each file that a page links to outside docs/ becomes a page under repository/. A link to a file that does not
exist is left as it is, so that MkDocs reports it.
"""

import posixpath
import re
from pathlib import Path

from mkdocs.structure.files import File, InclusionLevel

# A code block, which is skipped, or the path in a link or an <img>.
_LINK = re.compile(r'```.*?```|(?P<before>\]\(|src=")(?P<path>[^)"#:\s]+)(?=[)"#])', re.DOTALL)


def on_files(files, config):
    root = Path(config.docs_dir).parent
    unread = [f"docs/{page.src_uri}" for page in files.documentation_pages()]
    while unread:
        source = unread.pop()
        for match in _LINK.finditer((root / source).read_text(encoding="utf-8")):
            target = _target(match, source, root)
            if target and not target.startswith("docs/") and _on_site(target) not in files.src_uris:
                text = (root / target).read_text(encoding="utf-8")
                if target.endswith(".md"):
                    unread.append(target)
                else:
                    text = f"# {target}\n\n````\n{text}\n````\n"
                hidden = InclusionLevel.NOT_IN_NAV
                files.append(File.generated(config, _on_site(target), content=text, inclusion=hidden))
    return files


def on_page_markdown(markdown, page, config, files):
    uri, root = page.file.src_uri, Path(config.docs_dir).parent
    source = uri.removeprefix("repository/") if uri.startswith("repository/") else f"docs/{uri}"

    def rewritten(match):
        if not (target := _target(match, source, root)):
            return match[0]
        return match["before"] + posixpath.relpath(_on_site(target), posixpath.dirname(uri) or ".")

    return _LINK.sub(rewritten, markdown)


def _target(match, source, root):
    """The linked file's path from the top of the repository, or None if there is no such file."""
    if not match["path"]:
        return None
    path = posixpath.normpath(posixpath.join(posixpath.dirname(source), match["path"]))
    return path if not path.startswith(("../", "/")) and (root / path).is_file() else None


def _on_site(path):
    if path.startswith("docs/"):
        return path.removeprefix("docs/")
    return f"repository/{path}" + ("" if path.endswith(".md") else ".md")
