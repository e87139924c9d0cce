"""Files that cannot be read or written, limits, and the table of `--table`."""

import bz2
import csv
import zipfile
from pathlib import Path

import openpyxl
import pandas as pd
import pyarrow.parquet
import pytest
from pandas.testing import assert_frame_equal

from stream_cp import replay
from tests.backtest.streams import CLASSIFICATION, REGRESSION, deliveries, photos
from tests.command import stream_cp

FLAGS = ["--task", "regression", "--confidence-level", 0.9]


def zip_of(path, members):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)


def cut_short(path, save):
    save(path)
    path.write_bytes(path.read_bytes()[:-100])


def with_a_damaged_column_name(path):
    deliveries().to_parquet(path)
    path.write_bytes(path.read_bytes().replace(b"prediction", b"predi\0tion"))


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda path: zip_of(path, {zipfile.ZipInfo(""): ""}), "a file in it has no name"),
        (with_a_damaged_column_name, "as Parquet"),
        (lambda path: zip_of(path, {"a.csv": "", "b.csv": ""}), "holds 2 files, not one"),
        (lambda path: zip_of(path, {}), "holds 0 files"),
        (lambda path: zip_of(path, {"a.csv": b"1" * 10**8}), "unpacks to 100,000,000 bytes, past its limit"),
        (lambda path: zip_of(path, {"[Content_Types].xml": b" " * 10**8}), "save its sheet as CSV"),
        (lambda path: zip_of(path, {"[Content_Types].xml": "<a"}), "as a workbook"),
        (lambda path: zip_of(path, {"content.xml": "", "mimetype": ""}), "OpenDocument"),
        (lambda path: path.write_bytes(b"\xd0\xcf\x11\xe0\xa1\xb1"), "an old Excel file"),
        (lambda path: path.write_bytes(bz2.compress(b"prediction\n1")), "is compressed"),
        (lambda path: deliveries().to_feather(path), "an Arrow file"),
        (lambda path: cut_short(path, deliveries().to_parquet), "as Parquet"),
        (lambda path: cut_short(path, deliveries().to_excel), "cannot read"),
        (lambda path: path.mkdir(), "it is a folder"),
    ],
)
def test_a_file_that_cannot_be_read_is_named_with_the_cause(tmp_path, make, message):
    make(path := tmp_path / "data.xlsx")
    with pytest.raises(ValueError, match=message) as caught:
        replay(path, REGRESSION)
    assert str(path) in str(caught.value)


@pytest.mark.parametrize("stated", [0, 1, 9])
def test_a_parquet_file_is_read_whole_whatever_total_it_states(tmp_path, stated):
    frame = pd.DataFrame({"prediction": [1.0, 2.0, 3.0]}, pd.RangeIndex(7, 10, name="id"))
    frame.to_parquet(path := tmp_path / "data.parquet")
    # In the footer, the total comes as twice its value, just before the list of row groups.
    path.write_bytes(path.read_bytes().replace(b"\x16\x06\x19\x1c", bytes([0x16, 2 * stated, 0x19, 0x1C])))
    assert pyarrow.parquet.read_metadata(path).num_rows == stated
    assert [*replay(path, REGRESSION).regions["id"]] == ["7", "8", "9"]


@pytest.mark.parametrize("name", ["data.parquet", "data.xlsx"])
def test_a_zip_may_hold_parquet_or_a_workbook(tmp_path, name):
    (deliveries().to_excel if name.endswith("xlsx") else deliveries().to_parquet)(tmp_path / name)
    zip_of(tmp_path / "data.zip", {name: (tmp_path / name).read_bytes()})
    assert replay(tmp_path / "data.zip", REGRESSION).summary == replay(deliveries(), REGRESSION).summary


def test_a_sheets_bad_cell_is_named_and_its_total_and_far_corner_do_no_harm(tmp_path):
    sheet = (book := openpyxl.Workbook()).active
    for row in [["prediction", "label"], [1, "2,5"], ["#DIV/0!", 1], [], ["3", "#N/A"], ["Total", 2.5]]:
        sheet.append(row)
    sheet["XFD100000"] = "stray"
    book.save(tmp_path / "data.xlsx")
    with pytest.warns(UserWarning, match="rejected") as caught:
        regions = replay(tmp_path / "data.xlsx", REGRESSION).regions
    assert (regions["prediction"].tolist(), regions["label"][0]) == ([1, 3], 2.5)
    assert "data.xlsx, sheet 'Sheet', row 3: 'prediction'" in str(caught[0].message)
    assert "row 6: the last row is a total" in str(caught[1].message)


@pytest.mark.parametrize("name", ["regions.parquet", "regions.csv", "regions.csv.gz"])
def test_the_table_is_the_frame_of_regions(tmp_path, name):
    deliveries().to_parquet(tmp_path / "data")
    stream_cp(
        "replay", tmp_path / "data", *FLAGS, "--time", "t", "--group", "city", "--table", tmp_path / name
    )
    expected = replay(deliveries(), REGRESSION | {"events.time": "t", "events.group": "city"}).regions
    options = {"dtype": {"id": str}, "keep_default_na": False, "na_values": "", "parse_dates": ["time"]}
    found = pd.read_csv(tmp_path / name, **options) if "csv" in name else pd.read_parquet(tmp_path / name)
    assert_frame_equal(found.astype({"covered": "boolean"}), expected, check_dtype=False)


def test_users_text_in_a_csv_is_no_formula(tmp_path):
    ids = ["=1+1", "+cmd", "-2+3", "@SUM(A1)", "\t=1", "-7", "é"]
    frame = photos(len(ids)).assign(id=ids, label="=cat").rename(columns={"p_cat": "p_=cat"})
    frame.to_json(tmp_path / "data", orient="records", lines=True)
    flags = [f"--set={key}={value}" for key, value in CLASSIFICATION.items()]
    stream_cp("replay", tmp_path / "data", *flags, "--table", tmp_path / "out.csv")
    assert (tmp_path / "out.csv").read_bytes().startswith(b"\xef\xbb\xbf")  # or Excel would garble the é
    rows = [*csv.DictReader((tmp_path / "out.csv").read_text("utf-8-sig").splitlines())]
    assert [row["id"] for row in rows] == [*(f"'{id}" for id in ids[:5]), "-7", "é"]
    assert {row["label"] for row in rows} == {"'=cat"}


def test_out_is_json_lines_whatever_its_name_and_says_so(tmp_path):
    result = stream_cp("replay", "-", *FLAGS, "--out", tmp_path / "regions.csv", stdin="prediction\n1")
    assert "--table" in result.stderr
    assert (tmp_path / "regions.csv").read_text().startswith('{"id":"1"')


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs a device that is always full")
@pytest.mark.parametrize(("flag", "rows"), [("--out", 1), ("--outcomes", 1_000), ("--report", 1)])
def test_a_write_that_fails_names_its_file(tmp_path, flag, rows):
    (tmp_path / "full").symlink_to("/dev/full")
    result = stream_cp(
        "replay", "-", *FLAGS, flag, tmp_path / "full", stdin="prediction,label" + "\n1,1" * rows, status=1
    )
    assert result.stderr.splitlines()[-1].endswith("full: No space left on device")


def test_a_rerun_removes_the_drafts_of_a_killed_save_and_nothing_else(tmp_path):
    for name in (".state.123.tmp", ".out.csv.45.tmp", ".state.old.tmp", ".other.123.tmp"):
        (tmp_path / name).touch()
    files = ["--state", tmp_path / "state", "--table", tmp_path / "out.csv"]
    stream_cp("replay", "-", *FLAGS, *files, stdin="prediction\n1")
    assert {each.name for each in tmp_path.iterdir()} == {
        "state",
        "out.csv",
        ".state.old.tmp",
        ".other.123.tmp",
    }
