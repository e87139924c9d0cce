"""The TLS and SASL settings of `[kafka]`, as options of kafka-python."""

import importlib
from typing import Any

from kafka.errors import KafkaConnectionError, SaslAuthenticationFailedError
from kafka.net.sasl import register_sasl_mechanism
from kafka.net.sasl.oauth import AbstractTokenProvider, SaslMechanismOAuth

from stream_cp.config.kafka import Kafka
from stream_cp.errors import RunError, UsageError
from stream_cp.kafka.clients.oauth import token_source
from stream_cp.kafka.clients.tls import load_certificates
from stream_cp.kafka.errors import ServiceDown


def security_options(settings: Kafka, *, check_hostname: bool) -> dict[str, Any]:
    """The client's options for TLS and SASL.

    With OAUTHBEARER, raises `ServiceDown` or `RunError` if there is no good token.
    """
    options: dict[str, Any] = {"security_protocol": settings.security_protocol}
    if "SSL" in settings.security_protocol:
        context = options["ssl_context"] = load_certificates(settings)
        context.check_hostname = check_hostname
    if "SASL" in settings.security_protocol:
        options["sasl_mechanism"] = settings.sasl_mechanism
        if settings.sasl_mechanism == "OAUTHBEARER":
            options["sasl_oauth_token_provider"] = _TokenProvider(settings)
        elif settings.sasl_mechanism == "GSSAPI":
            _check_kerberos()
        else:
            options["sasl_plain_username"] = settings.username
            options["sasl_plain_password"] = settings.password
    return options


class _TokenProvider(AbstractTokenProvider):  # type: ignore[misc]
    """Gives the token for each login. It is called on the client's network thread, so it never waits."""

    def __init__(self, settings: Kafka) -> None:
        self._source, self._extensions = token_source(settings), settings.oauth_extensions

    def token(self) -> str:
        try:
            return self._source.current().value
        except (ServiceDown, RunError) as error:
            # The client retries after this error. The broker's refusal of an expired token would be fatal.
            raise KafkaConnectionError(str(error)) from None

    def extensions(self) -> dict[str, str]:
        return self._extensions


class _OAuthBearer(SaslMechanismOAuth):  # type: ignore[misc]
    """Fails as soon as the broker says why it refuses a token.

    The library's own waits for a second answer, which is mostly lost as the broker hangs up.
    """

    def receive(self, auth_bytes: bytes) -> None:
        if auth_bytes:
            raise SaslAuthenticationFailedError(auth_bytes.decode(errors="replace"))
        super().receive(auth_bytes)


register_sasl_mechanism("OAUTHBEARER", _OAuthBearer, overwrite=True)


def _check_kerberos() -> None:
    try:
        importlib.import_module("gssapi")
    except (ImportError, OSError):
        raise UsageError(
            "kafka.sasl_mechanism is GSSAPI, for which kafka-python needs the package gssapi: install"
            " Kerberos's libraries and headers, then run `pip install gssapi`"
        ) from None
