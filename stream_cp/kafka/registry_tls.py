"""TLS for the schema registry: checks and loads its certificate files."""

import ssl

from stream_cp.config.kafka import Kafka
from stream_cp.errors import UsageError
from stream_cp.kafka.clients.tls import https_context, loading, verifying

_FILE_KEYS = ("schema_registry_ca_file", "schema_registry_cert_file", "schema_registry_key_file")


def check_files_are_used(settings: Kafka) -> None:
    """Refuses a certificate file that would be ignored."""
    is_https = (settings.schema_registry or "").lower().startswith("https://")
    for key in _FILE_KEYS:
        if getattr(settings, key) and not is_https:
            raise UsageError(f"kafka.{key} needs an https URL in kafka.schema_registry")
    if settings.schema_registry_key_file and not settings.schema_registry_cert_file:
        raise UsageError("kafka.schema_registry_key_file needs a kafka.schema_registry_cert_file")


def tls_context(settings: Kafka) -> ssl.SSLContext:
    """Trusts `schema_registry_ca_file` alone or, without one, the system's authorities and `ca_file`."""
    if settings.schema_registry_ca_file:
        with loading("schema_registry_ca_file"):
            context = verifying(settings.schema_registry_ca_file)
    else:
        context = https_context(settings)
    if certificate := settings.schema_registry_cert_file:
        with loading("schema_registry_cert_file and its key, which must not be encrypted"):
            # With no password at all, OpenSSL would ask for one on the terminal.
            context.load_cert_chain(certificate, settings.schema_registry_key_file, password="")
    return context
