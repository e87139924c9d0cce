"""The type of a topic's sample. It is not in `sampling`, so that judging one needs no Kafka client."""

from dataclasses import dataclass, field

from stream_cp.formats.records import Message


@dataclass
class Sample:
    """The newest records of one topic."""

    topic: str
    # The topic's number of partitions.
    partitions: int
    # Whether these are all the records that the topic holds.
    whole: bool
    # Pairs of a partition's number and a message from it.
    messages: list[tuple[int, Message]] = field(default_factory=list)
