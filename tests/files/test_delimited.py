"""CSV against Python's own writer, wherever the blocks are cut, and files that unpack to far too much."""

import csv
import gzip
import io
import random
import subprocess
import sys
import zipfile

import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from stream_cp.backtest.io import delimited, lines
from stream_cp.backtest.io.sources import Reading
from stream_cp.config.loading import load
from stream_cp.formats.records import BadRecord
from tests.command import COMMAND

READING = Reading([load(None, ["task=regression"])])


def read(text, size):
    """Each row's line, its bytes, and its id or its error, from blocks of so many lines."""
    every = text.encode().split(b"\n")
    blocks = (lines.Block(at + 1, every[at : at + size]) for at in range(0, len(every), size))
    found = []
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(delimited, "_FIRST_ROWS", -9)
        for batch in delimited.batches(blocks, "file", READING):
            for message in batch:
                try:
                    id = message.fields.row(message.position)["id"]
                except BadRecord as error:
                    id = [str(error)]
                found.append((message.position, message.value, id))
    return found


@settings(max_examples=300)
@given(
    st.lists(st.text('ab ,;\t|"\né\\\0', max_size=20), max_size=8),
    st.sampled_from(",;\t|"),
    st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    st.integers(1, 9),
)
def test_cells_and_lines_are_those_that_were_written(ids, delimiter, quoting, size):
    writer, expected = (
        csv.writer(text := io.StringIO(), delimiter=delimiter, quoting=quoting, lineterminator="\n"),
        [],
    )
    writer.writerow(["id", "note", "prediction", "label", *"abcdef"])
    for id in ids:
        expected.append((text.getvalue().count("\n") + 1, id.strip()))
        writer.writerow([id, "", 1, 2, *"abcdef"])
    assert [(line, id) for line, _, id in read(text.getvalue(), size)] == expected


@settings(max_examples=300)
@given(
    st.lists(st.sampled_from(["a", ",", '"', "\n", " ", "x,1,2\n", "Total,"]), max_size=30), st.integers(1, 4)
)
def test_any_text_reads_alike_wherever_it_is_cut_and_no_line_is_lost(parts, size):
    body = "".join(parts)
    found = read(f"id,prediction,label\n{body}", size)
    assert found == read(f"id,prediction,label\n{body}", 100)
    kept = b"".join(value for _, value, _ in found)
    assert [kept.count(letter) for letter in b"axT"] == [body.count(letter) for letter in "axT"]


def workbook_with(path, member, pieces):
    pd.DataFrame({"prediction": [1], "label": [1]}).to_excel(data := io.BytesIO(), index=False)
    with (
        zipfile.ZipFile(data) as sound,
        zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as book,
    ):
        for name in {*sound.namelist()} - {member}:
            book.writestr(name, sound.read(name))
        book.writestr(
            "padding", random.Random(0).randbytes(3 * 10**6)
        )  # so that its ratio is within the limit
        with book.open(member, "w") as stream:
            stream.writelines(pieces)


def gzipped(path, pieces):
    with gzip.open(path, "wb", compresslevel=1) as stream:
        stream.writelines(pieces)


MB = 10**6
TOO_MUCH = {
    "text.xlsx": (
        lambda path: workbook_with(path, "xl/sharedStrings.xml", [b"a" * MB] * 300),
        "past the limit",
    ),
    "sheet.xlsx": (
        lambda path: workbook_with(path, "xl/worksheets/sheet1.xml", [b" " * MB] * 2_100),
        "past its limit",
    ),
    "line.csv.gz": (lambda path: gzipped(path, [b"prediction\n", *[b"1" * MB] * 1_900]), "over the limit"),
    "array.json.gz": (
        lambda path: gzipped(path, [b"[{}", *[b",{} " * (MB // 4)] * 2_100]),
        "JSON array of over",
    ),
}


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's limit on a process's data")
@pytest.mark.parametrize("name", TOO_MUCH)
def test_a_file_past_a_limit_is_refused_within_a_cap_on_memory(tmp_path, name):
    make, cause = TOO_MUCH[name]
    make(tmp_path / name)
    capped = (
        "import resource as r, stream_cp.cli as c; r.setrlimit(r.RLIMIT_DATA, [18 * 10**8] * 2); c.main()"
    )
    command = [COMMAND[0], "-c", capped, "replay", tmp_path / name, "--task=regression"]
    ended = subprocess.run(command, capture_output=True, text=True, check=False)
    assert (ended.returncode, cause in ended.stderr, "Traceback" in ended.stderr) == (1, True, False), (
        ended.stderr
    )
