"""Quix Streams, exactly-once, with the smallest state that changes: a count for each of a hundred keys.

It does none of the statistics, and writes a shorter record than a region.
"""

import gc
import sys

from quixstreams import Application


def count(event, state):
    seen = state.get("seen", 0) + 1
    state.set("seen", seen)
    return {"id": event["id"], "seen": seen}


def main(address, group, source, target, folder):
    application = Application(
        address,
        consumer_group=group,
        processing_guarantee="exactly-once",
        auto_offset_reset="earliest",
        state_dir=folder,
        loglevel="WARNING",
        # Its state is cached between commits, so rare ones favour it. A backlog must still span several.
        commit_interval=1,
        broker_availability_timeout=0,  # spares two checks an event
        producer_extra_config={"linger.ms": 50, "batch.size": 2**18},
        # By default a full queue stops the fetching for a second.
        consumer_extra_config={"fetch.queue.backoff.ms": 10, "fetch.wait.max.ms": 50},
    )
    frame = application.dataframe(application.topic(source))
    frame.apply(count, stateful=True).to_topic(application.topic(target))
    application.run(collect=False)


if __name__ == "__main__":
    gc.freeze()  # as `stream-cp run` does
    gc.set_threshold(100_000)
    main(*sys.argv[1:])
