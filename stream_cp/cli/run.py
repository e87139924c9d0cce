"""`stream-cp run`: the Kafka worker, with its metrics endpoint, until a signal stops it."""

import logging
import os
import time
from pathlib import Path
from threading import Event, Thread

from stream_cp.cli.garbage import collecting_seldom
from stream_cp.cli.logs import logging_to_stderr
from stream_cp.cli.options import JsonLogs, KafkaConfig, Overrides, WarmStart
from stream_cp.cli.stopping import stop_request
from stream_cp.config import loading, rules
from stream_cp.config.schema import Config

log = logging.getLogger("stream_cp")

GRACE_SECONDS = 9


def run(
    config: KafkaConfig,
    warm_start: WarmStart = None,
    json_logs: JsonLogs = False,
    overrides: Overrides = None,
) -> None:
    """Run a worker on Kafka topics.

    It reads predictions and labels, and writes a region for each prediction, exactly once. Start more
    workers with the same config to share the partitions.
    """
    with logging_to_stderr(as_json=json_logs):
        _serve(loading.load(config, overrides or []), warm_start)


def _serve(settings: Config, warm_start: Path | None) -> None:
    from stream_cp.backtest.io import history
    from stream_cp.kafka.worker import Worker
    from stream_cp.monitoring.server import serve

    for notice in rules.idle_settings(settings, timed=True):
        log.warning("%s", notice)
    worker = Worker(
        settings, history.scores(warm_start, settings, log.info, log.warning) if warm_start else None
    )
    checks = {"/healthz": worker.health.stuck, "/readyz": worker.health.not_ready}
    documents = {"/thresholds": worker.thresholds}
    with (
        collecting_seldom(),
        stop_request() as stop,
        serve(*settings.metrics.host_and_port(), worker.metrics.registry, checks, documents) as url,
    ):
        log.info("metrics at %s/metrics", url)
        Thread(target=_exit_after_grace_period, args=[stop], daemon=True).start()
        worker.run(stop)
    log.info("stopped")


def _exit_after_grace_period(stop: Event) -> None:
    """Ends the process if it still runs GRACE_SECONDS after a stop request, as when Kafka hangs."""
    stop.wait()
    time.sleep(GRACE_SECONDS)
    log.error(
        "Kafka did not answer within %d s of the signal; uncommitted work will be redone", GRACE_SECONDS
    )
    os._exit(1)
