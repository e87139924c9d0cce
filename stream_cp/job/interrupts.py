"""Keeps Ctrl-C from landing in the middle of a change, as when a notebook's loop is interrupted."""

import signal
from threading import current_thread, main_thread


class HeldInterrupts:
    """Raises a KeyboardInterrupt only at its end. A second one is raised at once, as a model may hang."""

    def __enter__(self) -> None:
        self._is_due = False
        self._holds = (
            current_thread() is main_thread()
            and signal.getsignal(signal.SIGINT) is signal.default_int_handler
        )
        if self._holds:
            signal.signal(signal.SIGINT, self._hold)

    def __exit__(self, *_: object) -> None:
        if self._holds:
            signal.signal(signal.SIGINT, signal.default_int_handler)
        if self._is_due:
            raise KeyboardInterrupt

    def _hold(self, *_: object) -> None:
        self._is_due = True
        signal.signal(signal.SIGINT, signal.default_int_handler)
