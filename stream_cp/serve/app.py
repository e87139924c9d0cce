"""The service's routes. docs/serving.md describes them."""

import json
import logging
import time
from codecs import BOM_UTF8
from functools import partial
from math import inf
from threading import Lock
from typing import Any

import msgspec
from prometheus_client import disable_created_metrics
from prometheus_client.exposition import choose_encoder
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.middleware import Middleware
from starlette.requests import ClientDisconnect, Request
from starlette.responses import HTMLResponse, PlainTextResponse, Response
from starlette.routing import Route

from stream_cp.formats.outputs import DeadLetter
from stream_cp.job.answers import as_json
from stream_cp.job.calls import Call
from stream_cp.job.host import Host, Reply
from stream_cp.serve.batching import Batcher
from stream_cp.serve.guard import Guard
from stream_cp.serve.openapi import MAX_BODY_BYTES, MAX_RECORDS, document

log = logging.getLogger(__name__)

# A browser loads the report again after so long, and it is drawn at most twice as often.
REFRESH_SECONDS = 10

_split = msgspec.json.Decoder(list[msgspec.Raw]).decode


def application(host: Host, title: str, token: str | None) -> Starlette:
    service = _Service(host, title)
    routes = [
        Route("/predict", partial(service.take, is_label=False), methods=["POST"]),
        Route("/label", partial(service.take, is_label=True), methods=["POST"]),
        Route("/", service.report),
        Route("/summary", lambda _: _json(host.summary())),
        Route("/thresholds", service.thresholds),
        Route("/metrics", service.metrics),
        Route("/healthz", _healthy),
        Route("/readyz", service.ready),
        Route("/openapi.json", lambda _: _json(document(host.config, host.kind, has_token=bool(token)))),
    ]
    handlers: dict[Any, Any] = {
        HTTPException: _refused,
        OSError: _unavailable,
        ClientDisconnect: lambda *_: Response(None, 400),
    }
    return Starlette(routes=routes, middleware=[Middleware(Guard, token)], exception_handlers=handlers)


class _Service:
    """The routes that keep something between requests. Starlette runs those that are not async on threads."""

    def __init__(self, host: Host, title: str) -> None:
        self._host, self._title, self._batcher = host, title, Batcher(host)
        self._drawing, self._page, self._drawn_at = Lock(), "", -inf
        disable_created_metrics()  # type: ignore[no-untyped-call]

    async def take(self, request: Request, *, is_label: bool) -> Response:
        body, now = await _body_of(request), self._host.now()
        is_list = body.lstrip().startswith(b"[")
        replies = await self._batcher.submit(
            [Call(is_label, each, now) for each in (_items(body) if is_list else [body])]
        )
        if is_list:
            return _json([*map(_written, replies)])
        (reply,) = replies
        status = 200 if not isinstance(reply, DeadLetter) else 413 if reply.reason == "too_large" else 422
        return _json(_written(reply), status)

    def report(self, _: Request) -> Response:
        with self._drawing:
            if time.monotonic() > self._drawn_at + REFRESH_SECONDS / 2:
                self._page, self._drawn_at = self._host.page(self._title), time.monotonic()
        return HTMLResponse(
            self._page, headers={"Refresh": str(REFRESH_SECONDS), "Cache-Control": "no-store"}
        )

    def thresholds(self, _: Request) -> Response:
        try:
            return _json(self._host.thresholds())
        except ValueError as error:
            raise HTTPException(404, str(error)) from None

    def metrics(self, request: Request) -> Response:
        encode, media_type = choose_encoder(request.headers.get("accept", ""))
        return Response(encode(self._host), headers={"Content-Type": media_type})

    def ready(self, _: Request) -> Response:
        """After a failed write this tries the directory again, since no request may be sent meanwhile."""
        self._host.answer([])
        return PlainTextResponse("ok\n")


async def _healthy(_: Request) -> Response:
    return PlainTextResponse("ok\n")


async def _body_of(request: Request) -> bytes:
    """Refuses one that is too large as soon as that shows."""
    body, declared = bytearray(), int(request.headers.get("content-length", 0))
    if declared <= MAX_BODY_BYTES:
        async for piece in request.stream():
            body += piece
            if len(body) > MAX_BODY_BYTES:
                break
        else:
            return bytes(body).removeprefix(BOM_UTF8)
    raise HTTPException(413, f"the body is over the limit of {MAX_BODY_BYTES:,} bytes")


def _items(body: bytes) -> list[bytes]:
    """The records of a list, each as its own JSON."""
    try:
        try:
            items: list[Any] = _split(body)
        except msgspec.DecodeError:  # the slower parser reads NaN, as Python writes it
            items = json.loads(body)
    except (ValueError, RecursionError) as error:
        raise HTTPException(422, f"not valid JSON: {error}") from None
    if len(items) > MAX_RECORDS:
        raise HTTPException(413, f"the list is over the limit of {MAX_RECORDS:,} records")
    return [bytes(each) if type(each) is msgspec.Raw else json.dumps(each).encode() for each in items]


def _written(reply: Reply) -> object:
    if isinstance(reply, DeadLetter):
        return {"error": reply.error, "reason": reply.reason}
    return msgspec.Raw(as_json(reply[0])) if reply else None


def _json(value: object, status: int = 200) -> Response:
    return Response(msgspec.json.encode(value), status, media_type="application/json")


async def _refused(_: Request, error: HTTPException) -> Response:
    response = _json({"error": error.detail}, error.status_code)
    response.headers.update(error.headers or {})
    return response


async def _unavailable(_: Request, error: OSError) -> Response:
    log.error("%s", error)
    return _json({"error": "the state cannot be stored: see the service's log, and send this again"}, 503)
