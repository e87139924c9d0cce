"""`stream-cp serve`: a job behind HTTP, until a signal stops it."""

import logging
import os
from contextlib import closing
from importlib.util import find_spec
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from stream_cp.cli.garbage import collecting_seldom
from stream_cp.cli.logs import logging_to_stderr
from stream_cp.cli.options import JsonLogs, Overrides
from stream_cp.cli.stopping import stop_request
from stream_cp.config import loading
from stream_cp.config.schema import host_and_port
from stream_cp.errors import UsageError

log = logging.getLogger("stream_cp")


def serve(
    config: Annotated[Path, Argument(metavar="CONFIG", help="A TOML file, as for replay or run.")],
    address: Annotated[
        str, Option(metavar="HOST:PORT", help="Where to listen. Any but loopback needs STREAM_CP_TOKEN set.")
    ] = "127.0.0.1:8464",
    warm_start: Annotated[
        Path | None,
        Option(
            metavar="FILE",
            help="A state file, or past predictions with their labels. Fills only empty pools.",
        ),
    ] = None,
    json_logs: JsonLogs = False,
    overrides: Overrides = None,
) -> None:
    """Serve a job over HTTP, with no broker.

    POST events to /predict and labels to /label. The live report is at /. Set state.directory to keep what
    it has learned.
    """
    with logging_to_stderr(as_json=json_logs):
        if not (find_spec("starlette") and find_spec("uvicorn")):
            raise UsageError(
                "serve needs the extra `serve`: run `pip install '.[serve]'` in stream-cp's folder"
            )
        from stream_cp.job.host import Host
        from stream_cp.serve import server
        from stream_cp.serve.app import application

        given, (name, port, token) = loading.settings(config, overrides or []), _access(address)
        with (
            server.listen(name, port) as listener,
            closing(Host(given, warm_start, log.info, log.warning)) as host,
        ):
            if not host.config.state.directory:
                log.warning("state.directory is not set, so all that it learns ends with this process")
            if "metrics.address" in given:
                log.warning("metrics.address has no effect, since /metrics is served at --address")
            app = application(host, config.name, token)
            with collecting_seldom(), stop_request():
                log.info("serving at http://%s:%d", address.rpartition(":")[0], listener.getsockname()[1])
                server.run(app, listener)
        log.info("stopped")


def _access(address: str) -> tuple[str, int, str | None]:
    """The host and the port to listen on, and the token to ask for."""
    from stream_cp.serve.guard import SHORTEST_TOKEN, TOKEN_VARIABLE, is_loopback

    try:
        name, port = host_and_port(address)
    except ValueError as error:
        raise UsageError(f"--{error}") from None
    token = os.environ.get(TOKEN_VARIABLE)
    if token is None and is_loopback(name):
        return name, port, None
    if len(token := (token or "").strip()) < SHORTEST_TOKEN:
        cause = "the token is too short" if TOKEN_VARIABLE in os.environ else f"{name} is not loopback"
        raise UsageError(
            f"{cause}: set {TOKEN_VARIABLE} to a secret of at least {SHORTEST_TOKEN} characters,"
            " such as `openssl rand -hex 16` prints"
        )
    return name, port, token
