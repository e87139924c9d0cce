"""Adapters for the two Kafka client libraries. Both implement `interface.py`."""

from stream_cp.config.kafka import Kafka
from stream_cp.errors import UsageError
from stream_cp.kafka.clients.interface import TRANSACTION_SECONDS, Client


def choose(settings: Kafka) -> Client:
    """The client that `kafka.client` names. Raises `UsageError` if `kafka.options` does not suit it."""
    if settings.client == "confluent":
        try:
            from stream_cp.kafka.clients.confluent import CLIENT
        except ModuleNotFoundError:
            raise UsageError(
                "kafka.client is confluent, which is not installed:"
                " run `pip install '.[confluent]'` in stream-cp's folder"
            ) from None
    else:
        from stream_cp.kafka.clients.kafka_python import CLIENT
    CLIENT.check_options(settings)
    for name, asked in settings.numeric_options({"transaction_timeout_ms", "transaction.timeout.ms"}).items():
        if asked > TRANSACTION_SECONDS * 1000:
            raise UsageError(f"kafka.options.{name} can only be lowered, from {TRANSACTION_SECONDS * 1000}")
    return CLIENT
