"""Opens a zip archive, which is also what a workbook is, within limits on what it unpacks to."""

import re
from pathlib import PurePosixPath
from typing import IO
from zipfile import ZipFile, ZipInfo

from stream_cp.errors import RunError

# Past this size an archive may unpack to at most so many times its own. Real tables shrink 3 to 30 times.
FREE_BYTES, MAX_RATIO = 50 * 10**6, 200
# A workbook's sheets are streamed. Its other XML, such as its text, is held in memory.
MAX_WORKBOOK_BYTES, MAX_HELD_BYTES = 2 * 10**9, 250 * 10**6


def open_zip(stream: IO[bytes], name: str) -> ZipFile:
    """Opens an archive, unless it would unpack to too much.

    The sizes are those that the archive states. `zipfile` reads no member past its stated size.
    """
    archive = ZipFile(stream)
    unpacked, packed = sum(member.file_size for member in archive.infolist()), stream.seek(0, 2)
    limit = max(FREE_BYTES, MAX_RATIO * packed)
    if unpacked > (limit := min(limit, MAX_WORKBOOK_BYTES) if is_workbook(archive) else limit):
        remedy = "save its sheet as CSV" if is_workbook(archive) else "unpack it yourself"
        raise RunError(f"{name} unpacks to {unpacked:,} bytes, past its limit of {limit:,}: {remedy}")
    held = sum(each.file_size for each in archive.infolist() if re.match(r"xl/[^/]*\.xml", each.filename))
    if is_workbook(archive) and held > MAX_HELD_BYTES:
        raise RunError(
            f"{name} has {held:,} bytes of text and styles, past the limit of {MAX_HELD_BYTES:,}: save its"
            " sheet as CSV"
        )
    return archive


def is_workbook(archive: ZipFile) -> bool:
    return "[Content_Types].xml" in archive.namelist()


def only_file(archive: ZipFile, name: str) -> ZipInfo:
    """The archive's one file. Folders, and the hidden files that macOS adds, do not count."""
    if "" in archive.namelist():
        raise RunError(f"{name} is damaged: a file in it has no name")
    files = [each for each in archive.infolist() if not each.is_dir() and not _is_hidden(each.filename)]
    if "content.xml" in archive.namelist():
        raise RunError(f"{name} is an OpenDocument file: save it as .xlsx or CSV")
    if len(files) != 1:
        raise RunError(f"{name} holds {len(files):,} files, not one: unpack it, and name the one to read")
    if files[0].flag_bits & 1:
        raise RunError(f"{name} has a password: unpack it first")
    return files[0]


def _is_hidden(member: str) -> bool:
    return PurePosixPath(member).name.startswith(".")
