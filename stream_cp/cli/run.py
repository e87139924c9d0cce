"""`stream-cp run`."""

import gc
import logging
import os
import time
from pathlib import Path
from threading import Event, Thread
from typing import Annotated

from typer import Exit, Option

from stream_cp.cli.logs import log_to_stderr
from stream_cp.cli.options import KafkaConfig, Overrides
from stream_cp.cli.stopping import stop_request
from stream_cp.config import loading
from stream_cp.config.schema import Config
from stream_cp.errors import RunError, UsageError
from stream_cp.files import history
from stream_cp.kafka.worker import Worker
from stream_cp.monitoring.server import serve

log = logging.getLogger("stream_cp")

GC_THRESHOLD = 100_000
GRACE_SECONDS = 9


def run(
    config: KafkaConfig,
    warm_start: Annotated[
        Path | None, Option(metavar="FILE", help="Labelled history to fill each empty pool with.")
    ] = None,
    json_logs: Annotated[bool, Option("--json-logs", help="Log one JSON object a line.")] = False,
    overrides: Overrides = None,
) -> None:
    """Serve Kafka topics, exactly once. Start more copies to scale out."""
    log_to_stderr(as_json=json_logs)
    try:
        _serve(loading.load(config, overrides or []), warm_start)
    except (UsageError, RunError, OSError) as error:
        if not json_logs:
            raise
        log.error("%s", error)  # the last line is the one that a collector most needs to parse
        raise Exit(2 if isinstance(error, UsageError) else 1) from None


def _serve(settings: Config, warm_start: Path | None) -> None:
    worker = Worker(settings, history.scores(warm_start, settings) if warm_start else None)
    # A transaction's records live until it commits, and would be searched for cycles again and again.
    gc.freeze()
    gc.set_threshold(GC_THRESHOLD)
    checks = {"/healthz": worker.health.stuck, "/readyz": lambda: worker.health.problem}
    with (
        stop_request() as stop,
        serve(*settings.metrics.host_and_port(), worker.metrics.registry, checks) as url,
    ):
        log.info("metrics at %s/metrics", url)
        Thread(target=_enforce_grace, args=[stop], daemon=True).start()
        worker.run(stop)
    log.info("stopped")


def _enforce_grace(stop: Event) -> None:
    stop.wait()
    time.sleep(GRACE_SECONDS)
    log.error(
        "Kafka did not answer within %d s of the signal; uncommitted work will be redone", GRACE_SECONDS
    )
    os._exit(1)
