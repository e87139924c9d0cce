import gzip
import io
import os
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from stream_cp.backtest.io import lines
from stream_cp.backtest.io.reading import FileSource
from stream_cp.backtest.io.sources import Reading
from stream_cp.config.loading import load


def numbered(stream, encoding="utf-8", is_pipe=False):
    for first, some in lines.blocks(lines.chunks(stream, encoding), is_pipe=is_pipe):
        yield from enumerate(some, first)


@given(
    st.text("a\r\né\u2028\x0c😀", max_size=30),
    st.sampled_from(["utf-8", "utf-16", "utf-8-sig"]),
    st.integers(1, 7),
    st.booleans(),
)
def test_lines_are_those_of_a_text_file_wherever_the_chunks_end(text, encoding, chunk, is_pipe):
    data = text.encode(encoding)
    expected = [line.removesuffix("\n").encode() for line in io.TextIOWrapper(io.BytesIO(data), encoding)]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(lines, "_CHUNK_BYTES", chunk)
        assert [*numbered(io.BytesIO(data), encoding.removesuffix("-sig"), is_pipe)] == [
            *enumerate(expected, 1)
        ]


def test_a_line_over_the_limit_is_cut_just_past_it():
    found = numbered(io.BytesIO(b"x" * 3_000_000 + b"\nnext"))
    assert [(number, len(line)) for number, line in found] == [(1, 1_000_001), (2, 4)]


def test_the_lines_before_a_files_damage_are_given():
    found = []
    with pytest.raises(EOFError):
        found.extend(numbered(gzip.GzipFile(fileobj=io.BytesIO(gzip.compress(b"1\n" * 1_000)[:-8]))))
    assert len(found) == 1_000


@pytest.mark.parametrize("sent", [b"{1\n{2\n{3\n{4", b"{1\n\n{2\n \r\n{3\n\n"])
def test_a_pipe_tells_how_many_of_its_records_have_come(sent):
    out, into = os.pipe()
    with os.fdopen(out, "rb"), os.fdopen(into, "wb", buffering=0) as sender:
        sender.write(sent)
        with FileSource(Path(f"/dev/fd/{out}"), Reading([load(None, ["task=regression"])])) as source:
            assert (next(iter(source)).value, source.ready) == (b"{1", 2)
