"""Gives a job the records of all requests that have come together, as one call."""

import asyncio
from itertools import islice

from stream_cp.job.calls import Call
from stream_cp.job.host import Host, Reply


class Batcher:
    """The job runs on the event loop, since a thread would cost more than a record does.

    While it runs, further requests wait in their sockets, so the busier it is the larger its batches.
    """

    def __init__(self, host: Host) -> None:
        self._host = host
        self._waiting: list[tuple[list[Call], asyncio.Future[list[Reply]]]] = []

    def submit(self, calls: list[Call]) -> asyncio.Future[list[Reply]]:
        loop = asyncio.get_running_loop()
        if not self._waiting:
            loop.call_soon(self._answer)
        self._waiting.append((calls, future := loop.create_future()))
        return future

    def _answer(self) -> None:
        waiting, self._waiting = [each for each in self._waiting if not each[1].cancelled()], []
        try:
            replies = iter(self._host.answer([call for calls, _ in waiting for call in calls]))
        except Exception as error:
            for _, future in waiting:
                future.set_exception(error)
        else:
            for calls, future in waiting:
                future.set_result([*islice(replies, len(calls))])
