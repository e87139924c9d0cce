"""The programs that are measured: how each is started, and the outputs that are due from it."""

from collections.abc import Callable
from operator import attrgetter
from typing import NamedTuple

from benchmarks.speed.streams import LEVEL


class Program(NamedTuple):
    arguments: Callable
    due: Callable


def _worker(job):
    """Every other setting is the default, so the monitors and the metrics are on."""
    config = job.folder / "config.toml"
    config.write_text(f"""
        task = "{job.events.task}"
        calibration.confidence_level = {LEVEL}
        events.topic = "{job.source}"
        output.topic = "{job.target}"
        metrics.address = "127.0.0.1:0"

        [kafka]
        bootstrap_servers = "{job.address}"
        group_id = "{job.group}"
    """)
    return ["stream_cp", "run", config]


def _copy_loop(job):
    return [f"{__package__}.copy_loop", job.address, job.group, job.source, job.target]


def _quix(job):
    return [
        f"{__package__}.quix_counter",
        job.address,
        job.group,
        job.source,
        job.target,
        job.folder / "state",
    ]


WORKERS = {
    "kafka-python": Program(_worker, attrgetter("regions")),
    "confluent": Program(
        lambda job: [*_worker(job), "--set", "kafka.client=confluent"], attrgetter("regions")
    ),
}
COPY_LOOP = Program(_copy_loop, attrgetter("copies"))
QUIX = Program(_quix, attrgetter("counts"))
