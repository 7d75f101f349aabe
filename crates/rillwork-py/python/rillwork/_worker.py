"""The worker's set-up, and how it starts and stops."""

from __future__ import annotations

import asyncio
from collections.abc import Awaitable, Callable, Mapping
from typing import TYPE_CHECKING, Any, TypeVar

from . import _native
from ._client import AsyncClient, Client
from ._context import Context, SyncContext
from ._dispatch import Dispatcher
from ._handler import Handler
from ._job import type_of
from ._loop import run_loop
from ._options import Limits, WorkerSettings
from ._signals import stopping_on_signals
from .errors import SetupError

if TYPE_CHECKING:
    from typing_extensions import Self, Unpack

J = TypeVar("J")


class Worker:
    """Takes jobs from Redis and runs their handlers.

    Workers of one group share the jobs, whatever their language. Every group gets every job.
    """

    def __init__(
        self,
        group: str,
        *,
        url: str | None = None,
        client: Client | AsyncClient | None = None,
        **settings: Unpack[WorkerSettings],
    ) -> None:
        """It uses the server at `url`, or the server and settings of `client`, or `REDIS_URL`."""
        if url is not None and client is not None:
            raise SetupError("give either `url` or `client`")
        self._client = Client(url) if client is None else Client._sharing(client)
        self._group, self._settings = group, settings
        self._handlers: list[Handler] = []
        self._limits: dict[str, Mapping[str, object]] = {}
        self._shares: list[tuple[str, Mapping[str, object]]] = []
        self._engine: _native.Worker | None = None
        self._is_stopping = False

    def register(
        self,
        job_type: type[J],
        handler: Callable[[J, Context], Awaitable[Any]] | Callable[[J, SyncContext], Any],
    ) -> Self:
        """Runs this type's jobs with `handler`: an `async def` as a task, any other on a thread."""
        self._handlers.append(Handler(type_of(job_type), handler))
        return self

    def limits(self, queue: str, **limits: Unpack[Limits]) -> Self:
        """Declares limits on one of this worker's queues, which hold across the group's workers."""
        self._limits[queue] = {**self._limits.get(queue, {}), **limits}
        return self

    def queue_weight(self, queue: str, weight: int) -> Self:
        """Sets a queue's weight in this worker: 1 to 1,000, and 1 by default.

        While several queues have jobs waiting, it starts them in proportion to their weights.
        """
        self._shares.append((queue, {"weight": weight}))
        return self

    def queue_slots(self, queue: str, slots: int) -> Self:
        """Lets a queue take at most this many of this worker's slots, to leave room for others."""
        self._shares.append((queue, {"slots": slots}))
        return self

    def run(self) -> None:
        """Runs until SIGINT, SIGTERM or `stop`, and then shuts down gracefully.

        A second signal does what it would do without the worker. A wrong setting fails at the
        start. Other trouble, such as Redis being down, is retried without end and shows in `trouble`.
        """
        self._block(drains=False)

    def drain(self) -> None:
        """Runs until the group has no job waiting or running, for tests and batch programs.

        It waits for retries of up to 5 seconds. A signal takes its usual effect after a graceful
        shutdown, so Ctrl-C raises `KeyboardInterrupt`.
        """
        self._block(drains=True)

    async def run_async(self) -> None:
        """Like `run` on the caller's event loop. It leaves signals alone, and stops if cancelled."""
        await self._serve(drains=False)

    async def drain_async(self) -> None:
        """Like `drain` on the caller's event loop."""
        await self._serve(drains=True)

    def stop(self) -> None:
        """Starts a graceful shutdown, from any thread. A run that has yet to start ends at once."""
        self._is_stopping = True
        if (engine := self._engine) is not None:
            engine.stop()

    def trouble(self) -> str | None:
        """Why the worker cannot work just now, or `None` if it can: for a readiness probe."""
        engine = self._engine
        return "the worker is not running" if engine is None else engine.trouble()

    def _block(self, drains: bool) -> None:
        try:
            asyncio.get_running_loop()
        except RuntimeError:
            pass
        else:
            raise SetupError("an event loop is running; await `run_async` or `drain_async`")
        with stopping_on_signals(self.stop, passes_on=drains):
            run_loop(self._serve(drains, owns_loop=True), lambda: self._is_stopping)

    async def _serve(self, drains: bool, owns_loop: bool = False) -> None:
        if self._engine is not None:
            raise SetupError("the worker is running already")
        handlers, limits = list(self._handlers), list(self._limits.items())
        kinds = [handler.job_type.kind for handler in handlers]
        engine = _native.Worker(
            self._client._native, self._group, kinds, self._settings, limits, self._shares
        )
        self._engine = engine
        try:
            if not self._is_stopping:
                await Dispatcher(engine, handlers, self._client, owns_loop).serve(drains)
        finally:
            self._engine, self._is_stopping = None, False
