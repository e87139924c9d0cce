"""What a worker notes on each of the group's offsets, as their metadata.

Every worker can read these without a restore, so they carry what must be known of the whole job.
"""

import re
from contextlib import suppress

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from stream_cp.kafka.records import Committed

_NOTE = re.compile(r"stream-cp (?:state ([0-9]+)|copying)( \{.*\})?")


class Note(Struct, frozen=True, omit_defaults=True):
    """The note on one partition's offset. An offset that was set by hand has an empty one."""

    # The number of the state that a task stored with the offset.
    state: int | None = None
    # Whether `kafka.repartition` copies from the partition, and the id of the topic that it copied from.
    copying: bool = False
    topic_id: str = ""
    # The job's topics, by their config keys.
    topics: dict[str, str] = {}
    # `admission.trial`'s fingerprint of how the topic was read, and how many records that failed to read
    # while it was on trial. None once it has passed.
    reading: str = ""
    doubts: int | None = None
    # The partition's part of the job's verdict, while other workers serve other partitions.
    brief: str = ""

    @classmethod
    def of(cls, committed: Committed | None) -> "Note":
        if not (found := _NOTE.match(committed.metadata if committed else "")):
            return cls()
        rest = cls()
        with suppress(msgspec.DecodeError):
            rest = msgspec.json.decode(found[2] or "{}", type=cls)
        return replace(rest, state=int(found[1]) if found[1] else None, copying=not found[1])

    def on(self, offset: int) -> Committed:
        rest = msgspec.json.encode(replace(self, state=None, copying=False)).decode()
        return Committed(offset, f"stream-cp {'copying' if self.copying else f'state {self.state}'} {rest}")
