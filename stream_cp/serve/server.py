"""Runs an application on uvicorn, until a signal stops it."""

import socket

import uvicorn
from starlette.types import ASGIApp

from stream_cp.errors import RunError

# How long requests may still take after a signal, and a connection may idle. Clients reuse one for less.
_GRACE_SECONDS, _IDLE_SECONDS = 5, 75


def listen(host: str, port: int) -> socket.socket:
    try:
        listener = socket.create_server(
            (host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET, backlog=2048
        )
    except OSError as error:
        raise RunError(
            f"cannot listen on {host}:{port}: {error.strerror}; choose another with --address"
        ) from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def run(app: ASGIApp, listener: socket.socket) -> None:
    """uvicorn raises the signal again once it has stopped, so the caller needs a handler of its own."""
    settings = uvicorn.Config(
        app,
        log_config=None,
        access_log=False,
        lifespan="off",
        ws="none",
        proxy_headers=False,
        server_header=False,
        timeout_keep_alive=_IDLE_SECONDS,
        timeout_graceful_shutdown=_GRACE_SECONDS,
    )
    uvicorn.Server(settings).run([listener])
