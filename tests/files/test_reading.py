import gzip

import pytest

from stream_cp.backtest.io.reading import FileSource
from stream_cp.backtest.io.sources import Reading
from stream_cp.backtest.replay import Replay
from stream_cp.config.loading import load
from stream_cp.errors import RunError, UsageError

CLEAN = [("a", 1.5), ("b", 2.0)]


@pytest.fixture
def replay(tmp_path):
    def replay(content, name="data.csv", task="regression", *settings, encoding="utf-8"):
        path, config = tmp_path / name, load(None, [f"task={task}", *settings])
        path.write_bytes(content)
        run = Replay(config)
        with FileSource(path, Reading([config], encoding=encoding)) as source:
            results = run.feed([*source])
        return [
            (each.id, each.label) for each in results.outputs.outcomes(results.judged)
        ], results.dead_letters

    return replay


@pytest.mark.parametrize(
    "content",
    [
        b"id,prediction,label\na,1,1.5\nb,1,2",
        b"\xef\xbb\xbfid,prediction,label\r\na,1,1.5\r\nb,1,2\r\n",
        b"id,prediction,label\ra,1,1.5\rb,1,2\r",
        b'"id";"prediction";"label"\n"a";1;1.5\n"b";1;2\n',
        b"Scores, by day\nlabel;the truth\n\nid;prediction;label\na;1;1.5\nb;1;2\n",
        b"id;prediction;label\na;1;1,500\nb;0,25;2\n",
        b'id,prediction,label\na,1,"1,5"\nb,1,2\nc,1,?\n',
        b'"a, b, c, d";id;prediction;label\nx;a;1;1.5\nx;b;1;2\n',
        b"id,op,after,prediction,label\na,d,5,1,1.5\nb,u,5,1,2\n",
        b'id,prediction,label\n"a","1","1.5",""\nb,1,2, ,\n',
        b"id\tprediction\tlabel\na\t1\t1.5\nb\t1\t2\n",
        b"\n ID , Prediction ,LABEL,,\n\na, 1, 1.5,,\n,,,,\nb,1,2,,\n",
        b'id,note,prediction,label\na,"two\nlines, caf\xe9",1,1.5\nc,,1,NA\nd,,1,\nb,,1e0,2\n',
        b'\xef\xbb\xbf{"id": "a", "prediction": 1, "label": 1.5}\r\n\r\n'
        b'{"id": "b", "prediction": 1, "label": 2}',
    ],
)
@pytest.mark.parametrize("name", ["data", "data.gz"])
def test_files_as_people_save_them(replay, content, name):
    assert replay(gzip.compress(content) if name.endswith(".gz") else content, name) == (CLEAN, [])


def test_a_cell_can_hold_a_map_and_spell_a_class_as_a_float(replay):
    content = b'prediction,label\n"{""1"": 0.9}",1.0\n0.5,TRUE\n'
    assert replay(content, "data.csv", "classification") == ([("1", "1"), ("2", "1")], [])


@pytest.mark.parametrize(
    ("row", "reason"),
    [
        (b"x,1,2,5", "bad_row"),
        (b"x,2", "bad_row"),
        (b'x,1,2,"a, "', "bad_row"),
        (b'x,1,2,","', "bad_row"),
        (b'x,"1,2"', "bad_row"),
        (b'x,"1,2', "bad_row"),
        (b"x,1_0,2", "bad_prediction"),
        (b",1,2", "bad_id"),
    ],
)
def test_a_bad_row_costs_only_itself(replay, row, reason):
    labels, (letter,) = replay(b"id,prediction,label\na,1,1.5\n%b\nb,1,2\n" % row)
    assert (labels, letter.reason, letter.source.value) == (CLEAN, reason, row)
    assert letter.source.place.endswith("data.csv, line 3")


@pytest.mark.parametrize(
    "rows",
    [
        b'x,"big,,1,2\ny,nail 5",,1,2',
        b'x,",,1,2\n\ny,,,1,2\nz,",,1,2',
        b'x,"a, b","big,1,2,,\ny,,5",1,2,,',
    ],
)
def test_rows_that_two_stray_quotes_join_are_refused_together(replay, rows):
    labels, (letter,) = replay(b"id,note,size,prediction,label\na,,,1,1.5\n%b\nb,,,1,2\n" % rows)
    assert (labels, letter.source.value) == (CLEAN, rows)
    assert "stray quotes" in letter.error


@pytest.mark.parametrize(
    ("header", "settings"),
    [
        (b"p_EU,p_NA", ["events.prediction=p_*"]),
        (b"EU,NA", ['events.classes=["EU", "NA"]']),
        (b"a,b", ['events.prediction={EU="a", NA="b"}']),
    ],
)
def test_na_is_a_class_where_the_header_or_the_config_names_it(replay, recwarn, header, settings):
    content = header + b",label\n0.5,0.5,NA\n0.5,0.5,?\n0.5,0.5,\n"
    assert replay(content, "data.csv", "classification", *settings) == ([("1", "NA")], [])
    assert not recwarn


def test_na_among_unlisted_classes_is_no_label_and_that_is_said_once(replay, recwarn):
    content = b"size,label\n1,\n2,NA\n3,EU\n4,NA\n"
    settings = ["model.factory=default", "events.features=*"]
    assert replay(content, "data.csv", "classification", *settings) == ([("3", "EU")], [])
    (warning,) = (str(each.message) for each in recwarn)
    assert "line 3: 'NA' is read as no label" in warning


def test_na_is_a_group(replay):
    labels, (letter,) = replay(
        b"area,prediction,label\nNA,1,2\n,1,2", "data", "regression", "events.group=area"
    )
    assert (labels, letter.reason) == ([("1", 2)], "missing_field")


def test_a_line_over_the_limit_is_refused_and_the_next_is_read(replay):
    content = b'{"x": "%b"}\n{"id": "b", "prediction": 1, "label": 2}' % (b"x" * 3_000_000)
    labels, (letter,) = replay(content, "data.jsonl")
    assert (labels, letter.reason) == (CLEAN[1:], "too_large")


@pytest.mark.parametrize(
    ("content", "settings", "message"),
    [
        (b"id,score,label\n", ["events.prediction=guess"], "line 1: no column 'guess'"),
        (b"\x1c\n1\n", [], "line 1: the header is blank"),
        (b"id,prediction,label\n", ["events.label=truth"], "no column 'truth'"),
        (b"prediction,label,Label\n1,2,3", ["events.label=LABEL"], "two columns"),
    ],
)
def test_a_header_that_does_not_fit_is_named(replay, content, settings, message):
    with pytest.raises(UsageError, match=message):
        replay(content, "data.csv", "regression", *settings)


def test_an_unreadable_file_is_named(replay):
    with pytest.raises(RunError, match="not UTF-8 text: give its --encoding"):
        replay("id,prediction".encode("utf-16"))
    with pytest.raises(RunError, match=r"cannot read .*data\.gz"):
        replay(gzip.compress(b"prediction\n1\n" * 100)[:-9], "data.gz")


@pytest.mark.parametrize("encoding", ["utf-16", "cp1252"])
def test_another_encoding_is_named_or_asked_for(replay, encoding):
    content = "id,prediction,label\r\ncafé,1,2\r\n".encode(encoding)
    assert replay(content, encoding=encoding) == ([("café", 2)], [])
    if encoding == "cp1252":
        assert "--encoding" in replay(content)[1][0].error


@pytest.mark.parametrize(
    ("cells", "labels"),
    [
        (["1,500", "2,5"], [1.5, 2.5]),
        (["1.500", "2.5"], [1.5, 2.5]),
        (["1.500", "2"], [2]),
        (["1,500", "2"], [2]),
        (["1,500", "2.5"], [2.5]),
        (["1.500", "2,5"], [2.5]),
        (["1.500,5", "2,500"], [1500.5, 2.5]),
        (["-1,234,567.125", "2.500"], [-1234567.125, 2.5]),
        (["1\xa0500,5", "2"], [1500.5, 2]),
        (["1.500.500", "2,5"], [2.5]),
    ],
    ids=str,
)
def test_a_mark_that_could_be_for_thousands_follows_the_rest_of_the_file_or_is_refused(replay, cells, labels):
    read, letters = replay(("prediction;label\n" + "".join(f"0;{cell}\n" for cell in cells)).encode())
    assert [label for _, label in read] == labels
    assert [cells[0] in letter.error for letter in letters] == [True] * (2 - len(labels))


@pytest.mark.parametrize(
    ("header", "setting"),
    [
        (b"Title\nP_cat;p_dog", "events.prediction=p_*"),
        (b"lcat;ldog", "events.prediction=l*"),
        (b"Title\nCat;DOG", 'events.classes=["dog", "cat"]'),
        (b"a;b", 'events.prediction={cat="a", dog="b"}'),
    ],
)
def test_one_probability_column_for_each_class(tmp_path, header, setting):
    (tmp_path / "data.csv").write_bytes(header + b";label\n0,25;0,75;dog\n")
    run = Replay(config := load(None, ["task=classification", setting]))
    with FileSource(tmp_path / "data.csv", Reading([config])) as source:
        (region,) = run.feed([*source]).served.regions
    assert region.prediction == {"cat": 0.25, "dog": 0.75}


@pytest.mark.parametrize("ids", [("sum", "b"), ("a", "sum")])
def test_a_total_in_the_last_row_is_no_record(replay, ids):
    labels, (letter,) = replay(f"id,prediction,label\n{ids[0]},1,1.5\n{ids[1]},1,2\nTotal,2,3.5\n\n".encode())
    assert (labels, letter.source.value) == ([(ids[0], 1.5), (ids[1], 2)], b"Total,2,3.5")


@pytest.mark.parametrize(
    ("content", "settings", "cause"),
    [
        (b"id,prediction,label\n,1,1\n1,1,1", [], "'id': id must have 1"),
        (b'{"prediction": 1, "label": 1}\n{"id": 1, "prediction": 1}', [], "could clash"),
        (b"p_a,p_b,label\nNA,0.1,a\n0.9,0.1,a", ["events.prediction=p_*"], "not nan"),
        (b"p_a,label\n1,inf\n1,a", ["events.prediction=p_*"], "must not be inf"),
        (b"prediction,label,t\n1,1,20240131\n1,1,2024-01-31", ["events.time=t"], "could be a date"),
        (b"prediction,label\n%bx,1\n1,1" % (b"1" * 900_000), [], "probabilities in"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_what_could_be_misread_is_rejected(replay, content, settings, cause):
    labels, (letter,) = replay(content, "data", "classification", *settings)
    assert len(labels) == 1
    assert cause in letter.error


@pytest.mark.parametrize(
    ("content", "cause"), [(b'[\n{"id": 1}\n', "not one JSON array"), (gzip.compress(b"x", mtime=0), r"\.gz")]
)
def test_another_kind_of_file_is_named(replay, content, cause):
    with pytest.raises(RunError, match=cause):
        replay(content, "data.json")
