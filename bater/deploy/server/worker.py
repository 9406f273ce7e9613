"""A second process, for work that would hold the GIL for long, and so hold up every other request."""

import asyncio
import signal
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

from joblib.externals.loky import get_reusable_executor

_IDLE_SECONDS = 600
# One call at a time, so that a crash fails no call that is waiting.
_TURNS = ThreadPoolExecutor(1, "worker")

T = TypeVar("T")


async def run_in_worker(function: Callable[..., T], *arguments: Any) -> T:
    """Call a function in the worker process. If that dies, raise BrokenExecutor, and restart it next time."""

    def call() -> T:
        worker = get_reusable_executor(1, timeout=_IDLE_SECONDS, initializer=_ignore_signals)
        return worker.submit(function, *arguments).result()

    return await asyncio.wrap_future(_TURNS.submit(call))


def _ignore_signals() -> None:
    # A terminal and systemd signal every process, and the server still needs this one as it drains.
    for each in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(each, signal.SIG_IGN)
