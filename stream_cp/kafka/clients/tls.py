"""Makes TLS contexts from the certificate files that `[kafka]` names, and explains a failed handshake."""

import ssl
from collections.abc import Iterator
from contextlib import contextmanager

from stream_cp.config.kafka import Kafka
from stream_cp.errors import UsageError


def load_certificates(settings: Kafka) -> ssl.SSLContext:
    """The context for the brokers. Raises a `UsageError` that names the setting whose file is at fault."""
    with loading("ca_file"):
        context = verifying(settings.ca_file)
    if settings.cert_file:
        with loading("cert_file, key_file and key_password"):
            context.load_cert_chain(settings.cert_file, settings.key_file, settings.key_password or "")
    return context


def https_context(settings: Kafka) -> ssl.SSLContext:
    """The context for a service beside Kafka. It trusts the system's authorities, and `ca_file` too."""
    context = verifying(None)
    if settings.ca_file:
        with loading("ca_file"):
            context.load_verify_locations(settings.ca_file)
    return context


def verifying(ca_file: str | None) -> ssl.SSLContext:
    """A context that checks the chain and the host name.

    Python 3.13 adds strict checks of each certificate's form, which refuse an authority with no key-usage
    extension. They are left off, as they are in librdkafka, Java and earlier Pythons.
    """
    context = ssl.create_default_context(cafile=ca_file)
    context.verify_flags &= ~ssl.VERIFY_X509_STRICT
    return context


def tls_failure(error: object, url_key: str, ca_key: str, cert_key: str | None = None) -> str | None:
    """What an https service did and which key to check, or None if waiting may help."""
    if isinstance(error, ssl.SSLCertVerificationError):
        return (
            f"has a certificate that is not trusted: {error.verify_message.rstrip('.')}."
            f" Check {ca_key}, and that the certificate names the URL's host"
        )
    reason = (getattr(error, "reason", None) or "") if isinstance(error, ssl.SSLError) else ""
    if "ALERT" in reason and "INTERNAL_ERROR" not in reason:
        remedy = f"check {cert_key}" if cert_key else "get the token with a kafka.oauth_function"
        return f"refused the TLS handshake ({reason}). If it wants the worker's certificate, {remedy}"
    if reason in ("WRONG_VERSION_NUMBER", "RECORD_LAYER_FAILURE"):
        return f"does not speak TLS: check the port in {url_key}, or use http"
    return None


@contextmanager
def loading(key: str) -> Iterator[None]:
    """Turns a failure to load a file into a `UsageError` that names its key."""
    try:
        yield
    except OSError as error:
        raise UsageError(f"cannot load kafka.{key}: {error.strerror}") from None
