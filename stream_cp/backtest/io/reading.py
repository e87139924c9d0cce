"""Reads a file or standard input as a stream of messages, in bounded memory."""

import gzip
import lzma
import sys
import zlib
from importlib import import_module
from pathlib import Path, PurePath
from types import ModuleType
from typing import Any, Self, cast
from zipfile import BadZipFile

from stream_cp.backtest.io import archives, lines, text
from stream_cp.backtest.io.sources import Batches, Reading, Source
from stream_cp.errors import RunError, UsageError

STDIN = Path("-")
_ZIP, _PARQUET = (b"PK\3\4", b"PK\5\6"), b"PAR1\x15"
# Formats that are not read, by how they begin.
_OTHER_FORMATS = {
    b"\x1f\x8b": "is compressed: unpack it, or end its name in .gz",
    **dict.fromkeys(
        [b"BZh91AY", b"\xfd7zXZ", b"\x28\xb5\x2f\xfd", b"7z\xbc\xaf"], "is compressed: unpack it"
    ),
    b"\xd0\xcf\x11\xe0": "is an old Excel file, or has a password: save it as .xlsx with none",
    b"ARROW1": "is an Arrow file: save it as Parquet, or pass it to stream_cp.replay as a frame",
}
_DAMAGE = (OSError, EOFError, zlib.error, lzma.LZMAError, UnicodeError, BadZipFile, NotImplementedError)


class FileSource(Source):
    """A file, a folder of Parquet files, or standard input.

    A file is JSON, CSV, Parquet or a workbook. It may be gzipped, or the one file of a zip archive.
    """

    def __init__(self, path: Path, reading: Reading) -> None:
        super().__init__()
        self.path, self._reading = path, reading
        self.name = "standard input" if path == STDIN else str(path)
        self.size = path.stat().st_size if path != STDIN and path.is_file() else None
        self._raw: Any = None
        self._parts: list[Path] = []
        # The share that has been read, for a format that is not read from start to end.
        self._share: float | None = None

    def __enter__(self) -> Self:
        try:
            if self.path == STDIN:
                self._raw = sys.stdin.buffer
            elif self.path.is_dir():
                self._parts, self._share = _reader("parquet").files_in(self.path), 0
                self.size = sum(part.stat().st_size for part in self._parts)
            else:
                self._raw = self.enter_context(self.path.open("rb"))
        except OSError as error:
            raise UsageError(f"cannot read {self.name}: {error.strerror}") from None
        return self

    @property
    def done(self) -> int:
        if self._share is not None:
            return int(self._share * (self.size or 0))
        return int(self._raw.tell()) if self.size and not self._raw.closed else self.size or 0

    def batches(self) -> Batches:
        try:
            if self._parts:
                yield from _reader("parquet").of_folder(
                    self.path, self._parts, self._reading, self._set_share
                )
            else:
                yield from self._of_stream(self._raw, self.path.name.lower(), self.name)
        except _DAMAGE as error:
            raise RunError(f"cannot read {self.name}: {error}") from None

    def _of_stream(self, stream: Any, file_name: str, name: str, *, zipped: bool = False) -> Batches:
        """The first bytes tell the format. Only gzip and the kind of text go by `file_name`."""
        if file_name.endswith(".gz") and stream.peek(8)[:4] != _PARQUET[:4]:
            stream, file_name = gzip.GzipFile(fileobj=stream), file_name.removesuffix(".gz")
        start = stream.peek(8) if hasattr(stream, "peek") else b""
        for beginning, problem in _OTHER_FORMATS.items():
            if start.startswith(beginning):
                raise RunError(f"{name} {problem}")
        if not start.startswith((*_ZIP, _PARQUET)):
            return self._text(stream, PurePath(file_name).suffix, name)
        if not self.size:
            raise RunError(f"{name} is Parquet, a workbook or a zip, which cannot be read from a pipe")
        archive = None if start.startswith(_PARQUET) else self.enter_context(archives.open_zip(stream, name))
        if not archive or archives.is_workbook(archive):
            reader = _reader("excel" if archive else "parquet")
            return cast(Batches, reader.batches(stream, name, self._reading, self._set_share))
        if zipped:
            raise RunError(f"{name} is a zip within a zip: unpack it")
        member = archives.only_file(archive, name)
        inside = self.enter_context(archive.open(member))
        return self._of_stream(inside, member.filename.lower(), f"{name} ({member.filename})", zipped=True)

    def _text(self, stream: Any, suffix: str, name: str) -> Batches:
        try:
            "".encode(encoding := self._reading.encoding)
        except LookupError:
            raise UsageError(f"--encoding: {encoding!r} is no text encoding") from None
        return text.batches(
            lines.chunks(stream, encoding), name, suffix, self._reading, is_pipe=not self.size
        )

    def _set_share(self, share: float) -> None:
        self._share = share


def _reader(name: str) -> ModuleType:
    """Imported on use, since its library is slow to import."""
    return import_module(f"stream_cp.backtest.io.{name}")
