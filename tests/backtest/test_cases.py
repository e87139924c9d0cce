"""Small inputs as people write them: in a file, and on a topic where that applies."""

import json
import unicodedata
import warnings

import pytest

from stream_cp import SetCalibrator, replay
from stream_cp.kinds.literals import from_python
from tests.command import stream_cp
from tests.engine.driver import Driver
from tests.kafka.conftest import job, new_job, on_disk  # noqa: F401

NOON = 1_706_702_400  # on 31 January 2024


@pytest.fixture
def run(tmp_path):
    def run(text, task="regression", settings=(), name="data", **options):
        """The result, with the warnings as `said`."""
        (tmp_path / name).write_text(text)
        with warnings.catch_warnings(record=True, action="always") as caught:
            result = replay(tmp_path / name, {"task": task, **dict(settings)}, **options)
        result.said = "\n".join(str(each.message) for each in caught)
        return result

    return run


def read(prediction, task, *settings):
    return Driver(task, *settings).event(1, prediction).last_region.region.prediction


@pytest.mark.parametrize("prediction", ["0.75", [0.75], [[0.75]], ["0.75"], "[0.75]"])
def test_a_number_in_quotes_or_in_a_list_of_one(prediction):
    assert read(prediction, "regression") == 0.75
    assert read(prediction, "classification") == {"0": 0.25, "1": 0.75}


@pytest.mark.parametrize(
    "prediction",
    [
        {"cat": "0.25", "dog": "0.75"},
        [{"cat": 0.25, "dog": 0.75}],
        [[0.25, "0.75"]],
        "{'cat': 0.25, 'dog': 0.75}",
        "{'cat': np.float32(0.25), np.str_('dog'): np.float32(.75)}",
        "[0.25 0.75]",
        "[[2.5e-01\n  7.5e-01]]",
        "(0.25, 0.75)",
        "array([0.25, 0.75], dtype=float32)",
    ],
)
def test_probabilities_as_python_and_servers_write_them(prediction):
    assert read(prediction, "classification", 'events.classes=["cat", "dog"]') == {"cat": 0.25, "dog": 0.75}


@pytest.mark.parametrize(
    "text",
    ["[__import__('os').getpid()]", "[1+1]", "[1-1]", "[0.1 ... 0.9]", "[1", "1]", "{[1]: 2}", "[a]"],
)
def test_nothing_is_evaluated(text):
    with pytest.raises(ValueError, match=r"literal|Expecting|Extra"):
        from_python(text)


def test_a_number_in_a_path_indexes_a_list():
    driver = Driver("regression", "events.prediction=outputs.1.data.0")
    for id, outputs in enumerate([[{}, {"data": [0.99]}], [{}], {"1": {"data": {"0": 0.5}}}]):
        driver.send({"id": id, "outputs": outputs})
    assert ([each["prediction"] for each in driver.regions], len(driver.dead_letters)) == ([0.99, 0.5], 1)


def test_float32_rounding_is_no_error_but_more_is():
    assert read({"a": 1.0000001, "b": -1e-9}, "classification") == {"a": 1, "b": 0}
    assert SetCalibrator().predict_many([1.0000001])[0].prediction == {0: 0, 1: 1}
    assert Driver("classification").event(1, {"a": 1.01}).dead_letters[0]["reason"] == "bad_prediction"


@pytest.mark.parametrize("task", ["regression", "classification"])
def test_a_missing_label_as_numpy_writes_it(run, task):
    summary = run("prediction,label\n1,nan\n1,NaN\n1,None\n1,<NA>\n1,1\n", task).summary
    assert (summary["events"], summary["pending"], summary["rejected"]) == (5, 4, 0)
    assert Driver(task).event(1, 1, label=float("nan")).summary.pending == 1


@pytest.mark.parametrize(
    "time",
    [
        *(
            "2024/01/31 12:00",
            "2024-01-31 12:00:00 UTC",
            "2024/1/31 9:00:00.000 -0300",
            "2024.01.31 12:00 GMT",
        ),
        *(NOON * 10**6, NOON * 10**9),
    ],
)
def test_times_that_leave_no_doubt(time):
    assert Driver("regression", "events.time=t").event(1, t=time).operator.stats().latest_time == NOON


@pytest.mark.parametrize(("time", "time_format"), [("31.01.2024 12", "%d.%m.%Y %H"), (45322.5, "excel")])
def test_times_that_need_telling(run, time, time_format):
    text = f"prediction,t\n1,{time}\n"
    assert "time_format" in run(f"{text}1,{NOON}", settings={"events.time": "t"}).said
    told = run(text, settings={"events.time": "t", "events.time_format": time_format})
    assert (told.regions["time"][0].timestamp(), told.said) == (NOON, "")


def test_a_worker_warns_of_excels_dates_and_of_lookalike_names(job, caplog):  # noqa: F811
    job.settle(worker := job.start("events.time=t", "events.group=city"))
    cities = [unicodedata.normalize(form, "Zürich") for form in ("NFC", "NFD")]
    job.send(("events", {"id": city, "prediction": 1, "t": 45322.5, "city": city}) for city in cities)
    job.settle()
    worker.worker.health._names_due = 0
    worker.step()
    assert 'time_format = "excel"' in caplog.text
    assert "look alike" in caplog.text


@pytest.mark.parametrize("variant", [None, "model"])
def test_one_name_in_two_encodings(run, variant):
    text = "city,model,prediction\nZ\xfcrich,a,1\nZu\u0308rich,a,1\n"
    said = run(text, settings={"events.group": "city", "events.variant": variant}).said
    assert r"'Z\xfcrich' and 'Zu\u0308rich'" in said


@pytest.mark.parametrize("other", ["SAN JUAN", "San  Juan", "San\xa0Juan", "San Juan.", "\uff33an Juan"])
def test_groups_that_look_alike_keep_their_own_pools_and_are_named(run, other):
    found = run(f"city,prediction,label\nSan Juan,1,1\n{other},1,1\n", settings={"events.group": "city"})
    assert [*found.regions["pool_size"]] == [0, 0]
    assert f"'San Juan' and {other!r} look alike" in found.said


def test_classes_may_differ_in_case_alone(run):
    text = "p_a,p_A,label\n0.7,0.3,a\n0.2,0.8,A\n"
    assert run(text, settings={"task": "classification", "events.prediction": "p_*"}).said == ""


@pytest.mark.parametrize(
    ("header", "row", "classes"),
    [
        ("pred_class,pred_cat,pred_dog", "dog,0.25,0.75,cat", ["dog", "cat"]),
        ("pred_model,pred_cat,pred_dog", "v2,0.25,0.75,cat", ["dog", "cat"]),
        ("pred_class,pred_0,pred_1", "1,0.25,0.75,0", ["1", "0"]),
    ],
)
def test_a_prefix_that_takes_too_much(run, header, row, classes):
    result = run(f"{header},label\n{row}\n", "classification", {"events.prediction": "pred_*"})
    assert result.regions["set"][0] == classes
    assert result.said.count(f"leaves out '{header.split(',')[0]}'") == 1


def test_on_a_topic_the_predicted_class_is_left_out_and_a_bad_number_is_not():
    driver = Driver("classification", "events.prediction=pred_*")
    with pytest.warns(UserWarning, match="leaves out 'pred_class'"):
        driver.send({"id": 1, "pred_class": "dog", "pred_cat": 0.25, "pred_dog": 0.75})
    driver.send({"id": 2, "pred_cat": "error", "pred_dog": 0.75})
    assert (driver.regions[0]["set"], len(driver.dead_letters)) == (["dog", "cat"], 1)


def test_a_prefix_that_is_part_of_the_name(run):
    result = run("Class1,Class2,label\n0.25,0.75,Class1\n", "classification", {"events.prediction": "Class*"})
    assert result.regions["set"][0] == ["Class2", "Class1"]
    assert 'events.classes is taken as ["Class1", "Class2"]' in result.said


@pytest.mark.parametrize("flags", [[], ["--prediction", "score"]])
def test_a_file_with_no_header_is_refused_with_the_flag_that_reads_it(flags):
    command, text = ["replay", "-", "--task", "classification", "--json"], "0.99,1\n0.25,0\n"
    assert "--columns" in stream_cp(*command, *flags, stdin=text, status=2).stderr
    assert json.loads(stream_cp(*command, "--columns", "prediction,label", stdin=text).stdout)["joined"] == 2


def test_an_id_for_each_series(run):
    text = "id,ds,prediction,label\n" + "".join(f"{id},d{day},1.5,2\n" for day in range(100) for id in "abc")
    assert 'set events.id = ["id", "ds"]' in run(text).said
    result = run(text, settings={"events.id": ["id", "ds"]})
    assert (result.summary["joined"], result.regions["id"][0], result.said) == (300, "a/d0", "")


def test_two_lists_of_values_never_make_one_id():
    pairs = [("a/b", "c"), ("a", "b/c"), ("a%2Fb", "c"), ("a/", "b"), ("a", "/b"), (1, 23), (12, 3)]
    driver = Driver("regression", 'events.id=["x", "y"]', 'labels.id=["@key", "y"]')
    for x, y in pairs:
        driver.send({"x": x, "y": y, "prediction": 0})
    for x, y in pairs:
        driver.send({"y": y, "label": 0}, key=str(x).encode(), on_labels_topic=True)
    assert driver.summary.joined == len(pairs)
    assert driver.send({"x": 1, "prediction": 0}).dead_letters[0]["error"] == "'y' is missing or empty"


def from_bars(value):
    id, prediction, label = value.split(b"|")
    return {"id": id.decode(), "prediction": float(prediction), "label": float(label)}


@pytest.mark.parametrize(
    ("text", "name"), [("a|1|2\r\n\r\nb|1|3", "dump"), ("prediction,label\n1,2\n1,3", "a.csv")]
)
def test_a_decoder_reads_each_line_of_any_text_but_a_table(run, text, name):
    result = run(text, settings={"events.decoder": f"{__name__}:from_bars"}, name=name)
    assert result.regions["label"].tolist() == [2, 3]
    assert ("read without events.decoder" in result.said) == (name == "a.csv")


def test_a_line_that_the_decoder_refuses_is_named(run):
    said = run("a|1|2\nb|1\n", settings={"events.decoder": f"{__name__}:from_bars"}).said
    assert "data, line 2: the decoder failed: ValueError" in said


@pytest.mark.parametrize("flags", [[], ["--json"]])
def test_names_are_printed_whatever_the_locale(monkeypatch, flags):
    monkeypatch.setenv("PYTHONIOENCODING", "ascii")
    text = "p_a,p_b,label\n" + "0.5,0.5,Zoë\n" * 200
    command = ["replay", "-", "--task", "classification", "--prediction", "p_*", *flags]
    assert "Zoë" in stream_cp(*command, stdin=text).stdout


def test_a_workers_decoder_need_not_be_installed_for_a_table_and_can_be_taken_off(run):
    absent, text = {"events.decoder": "absent:read"}, '{"prediction": 1, "label": 2}'
    assert run("prediction,label\n1,2", settings=absent, name="data.csv").summary["joined"] == 1
    with pytest.raises(ValueError, match="cannot import 'absent:read'"):
        run(text, settings=absent)
    flags = ["--set=events.decoder=absent:read", "--set=events.decoder=none", "--task=regression", "--json"]
    assert json.loads(stream_cp("replay", "-", *flags, stdin=text).stdout)["joined"] == 1


def test_none_is_a_class_where_the_prediction_lists_it(run):
    result = run("prediction;label\n{'None': 0.4, 'Mild': 0.6};None", "classification")
    assert (result.regions["label"][0], result.said) == ("None", "")
