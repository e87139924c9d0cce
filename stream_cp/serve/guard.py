"""Decides who may call the service."""

from base64 import b64decode
from contextlib import suppress
from functools import lru_cache
from hmac import compare_digest
from ipaddress import ip_address
from urllib.parse import urlsplit

from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Receive, Scope, Send

TOKEN_VARIABLE, SHORTEST_TOKEN = "STREAM_CP_TOKEN", 16
# They tell nothing of the job, and an orchestrator's probes bring no token.
OPEN_PATHS = ("/healthz", "/readyz")


def is_loopback(host: str | None) -> bool:
    with suppress(ValueError):
        return ip_address(host or "").is_loopback
    return host == "localhost"


class Guard:
    """Asks for the token if there is one: as a bearer token, or from a browser as a password.

    A browser will also send requests for whatever site it has open. So no page may post,
    and with no token the service must be called by a loopback name, which a site cannot make its own.
    """

    def __init__(self, app: ASGIApp, token: str | None) -> None:
        self._app, self._token = app, token and token.encode()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        refusal = scope["type"] == "http" and scope["path"] not in OPEN_PATHS and self._refusal(scope)
        await (refusal or self._app)(scope, receive, send)

    def _refusal(self, scope: Scope) -> JSONResponse | None:
        headers = dict(scope["headers"])
        if scope["method"] == "POST" and b"origin" in headers:
            return JSONResponse({"error": "a web page may not post here: call it from a server"}, 403)
        if not self._token:
            if _names_loopback(headers.get(b"host", b"localhost")):
                return None
            return JSONResponse(
                {"error": f"call it as localhost, or start it with {TOKEN_VARIABLE} set"}, 403
            )
        if compare_digest(_credential(headers.get(b"authorization", b"")), self._token):
            return None
        challenge = {"WWW-Authenticate": 'Basic realm="stream-cp"'}
        return JSONResponse({"error": "send the header Authorization: Bearer TOKEN"}, 401, challenge)


@lru_cache(maxsize=16)
def _names_loopback(host: bytes) -> bool:
    with suppress(ValueError):
        return is_loopback(urlsplit(f"//{host.decode()}").hostname)
    return False


def _credential(authorization: bytes) -> bytes:
    scheme, _, value = authorization.partition(b" ")
    with suppress(ValueError):
        return b64decode(value).partition(b":")[2] if scheme.lower() == b"basic" else value.strip()
    return b""
