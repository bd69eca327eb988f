"""Turns Ctrl-C and SIGTERM into a request that the loop honours between steps."""

import signal
import threading
from typing import Any


class Stopped(Exception):
    def __init__(self, signal_number: int) -> None:
        super().__init__(signal.Signals(signal_number).name)
        self.signal_number = signal_number


class StopRequests:
    """Inside `with`, a signal is only noted, and `check` raises `Stopped` once one has come."""

    def __init__(self) -> None:
        self._received: int | None = None
        self._previous: dict[int, Any] = {}

    def __enter__(self) -> "StopRequests":
        if threading.current_thread() is threading.main_thread():
            for number in (signal.SIGINT, signal.SIGTERM):
                self._previous[number] = signal.signal(number, self._note)
        return self

    def __exit__(self, *_: object) -> None:
        for number, handler in self._previous.items():
            signal.signal(number, handler)

    def check(self) -> None:
        if self._received is not None:
            raise Stopped(self._received)

    def _note(self, number: int, _: object) -> None:
        self._received = number
