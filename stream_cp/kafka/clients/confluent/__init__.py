"""confluent-kafka, on librdkafka: an extra, and several times cheaper for each message."""

from stream_cp.kafka.clients.confluent.admin import Admin
from stream_cp.kafka.clients.confluent.connecting import check_options
from stream_cp.kafka.clients.confluent.reading import Member, Reader
from stream_cp.kafka.clients.confluent.writing import Writer
from stream_cp.kafka.clients.interface import Client

CLIENT = Client(check_options, Admin, Reader, Member, Writer)
