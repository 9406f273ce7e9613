"""Dynamic batching, which scans the images of concurrent requests together."""

import asyncio
import logging
import math
from collections import deque
from collections.abc import Awaitable, Callable
from concurrent.futures import Executor
from dataclasses import dataclass
from itertools import islice

import numpy as np
from fastapi import HTTPException
from starlette.requests import ClientDisconnect

from bater.deploy.results import Rows
from bater.deploy.stream import Batch

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class _Job:
    parts: list[Batch]
    abandoned: Callable[[], Awaitable[bool]]
    answer: asyncio.Future[Rows]

    @property
    def size(self) -> int:
        return sum(map(len, self.parts))


class Batcher:
    """A queue that runs `scan` in `threads` on all that arrived during its last call, with no other delay.

    A batch holds whole requests: up to `max_batch` images, or one request that has more. Up to `workers`
    batches run at once, and each takes only its share of what waits.
    """

    def __init__(
        self, scan: Callable[[Batch], Rows], max_batch: int, threads: Executor, workers: int = 1
    ) -> None:
        self._scan, self._max_batch, self._threads, self._most = scan, max_batch, threads, workers
        self._waiting: deque[_Job] = deque()
        self._workers: list[asyncio.Task[None]] = []

    async def submit(self, parts: list[Batch], abandoned: Callable[[], Awaitable[bool]]) -> Rows:
        """Queue a request's images, and return their rows of results. An abandoned request is not scanned."""
        job = _Job(parts, abandoned, asyncio.get_running_loop().create_future())
        self._waiting.append(job)
        self._workers = [each for each in self._workers if not each.done()]
        if len(self._workers) < self._most:
            self._workers.append(asyncio.create_task(self._work()))
        return await asyncio.shield(job.answer)

    async def _work(self) -> None:
        while self._waiting:
            if jobs := await self._next_jobs():
                await self._answer(jobs)

    async def _next_jobs(self) -> list[_Job]:
        jobs: list[_Job] = []
        room = min(self._max_batch, math.ceil(sum(job.size for job in self._waiting) / self._most))
        while self._waiting and (not jobs or self._waiting[0].size <= room):
            job = self._waiting.popleft()
            if await job.abandoned():
                job.answer.set_exception(ClientDisconnect())
            else:
                jobs.append(job)
                room -= job.size
        return jobs

    async def _answer(self, jobs: list[_Job]) -> None:
        parts = [part for job in jobs for part in job.parts]
        try:
            scanned = self._threads.submit(lambda: self._scan(_concatenate(parts)))
            rows = iter(await asyncio.wrap_future(scanned))
        except Exception:
            if len(jobs) == 1:
                _log.exception("A request could not be scanned.")
                jobs[0].answer.set_exception(
                    HTTPException(500, "The scan failed. The server's log says why.")
                )
                return
            for job in jobs:  # alone, so that only the one at fault fails
                await self._answer([job])
            return
        for job in jobs:
            job.answer.set_result(list(islice(rows, job.size)))


def _concatenate(parts: list[Batch]) -> Batch:
    return Batch(
        [source for part in parts for source in part.sources],
        [error for part in parts for error in part.errors],
        np.concatenate([part.images for part in parts]),
        [warning for part in parts for warning in part.warnings],
    )
