import gzip
import json
from base64 import b64decode
from pathlib import Path

from stream_cp.engine import persistence
from stream_cp.monitoring.findings.evidence import Evidence
from stream_cp.monitoring.slices import slices
from tests.monitoring.scenarios import feed, judge, replay

SAMPLE = Path(__file__).parents[1] / "files" / "stored" / "format-1-diagnostics.json.gz"


def test_stored_statistics_and_slices_open_and_go_on():
    """The sample has a snapshot and a delta, the records that followed, and what came of them.

    Never edit it.
    """
    sample = json.loads(gzip.decompress(SAMPLE.read_bytes()))
    run = replay("classification", [], *sample["settings"])
    for save in sample["saves"]:
        persistence.Loader(run.operator).feed(b64decode(save))
    feed(run, sample["records"])
    counted = {
        str(each): [each.total.events, each.total.judged, each.total.missed]
        for each in slices(run.operator.stats())
    }
    assert counted == sample["slices"]
    assert judge(run)[1].keys() >= set(sample["findings"]) - {"group_misses"} != set()
    groups = Evidence(run.operator.stats(), live=False).bounds[1:]
    assert [each.standing for each in groups] == ["in_doubt"] * 2  # too few labels for their lower bounds


def test_stored_recent_labels_give_the_verdict_that_they_did():
    sample = json.loads(gzip.decompress(SAMPLE.with_name("format-4-recent-labels.json.gz").read_bytes()))
    run = replay("regression", [], *sample["settings"])
    for save in sample["saves"]:
        persistence.Loader(run.operator).feed(b64decode(save))
    recent = run.operator.stats().history().recent
    assert {name: getattr(recent, name).tolist() for name in sample["recent"]} == sample["recent"]
    assert judge(run)[1].keys() == set(sample["findings"])
