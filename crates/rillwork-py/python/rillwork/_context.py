"""What a handler can know about its attempt, and do through it."""

from __future__ import annotations

import inspect
from collections.abc import Awaitable, Callable
from contextlib import closing
from datetime import datetime
from functools import cached_property
from typing import TYPE_CHECKING, Any, Generic, ParamSpec, TypeVar, overload
from uuid import UUID

from . import _native, _values
from ._calls import outcome
from ._client import AsyncClient, BaseClient, Client
from ._handle import AsyncJobHandle, BaseHandle, JobHandle
from ._job import prepare
from ._options import Duration, NewJobOptions, Priority
from ._step import Step, Stored

if TYPE_CHECKING:
    from typing_extensions import Unpack

C = TypeVar("C", bound=BaseClient[Any])
H = TypeVar("H", bound=BaseHandle)
P = ParamSpec("P")
T = TypeVar("T")


class BaseContext(Generic[C, H]):
    def __init__(self, attempt: _native.Attempt, client: C) -> None:
        self._attempt = attempt
        self._client = client

    @cached_property
    def _facts(self) -> _native.Facts:
        return self._attempt.facts()

    @cached_property
    def _unclaimed_steps(self) -> dict[str, Stored]:
        return {}

    @property
    def client(self) -> C:
        """The worker's client."""
        return self._client

    @property
    def id(self) -> UUID:
        """The job's id. It is the same in every attempt, which makes it a good idempotency key."""
        return UUID(self._facts["handle"][1])

    @property
    def handle(self) -> H:
        """The handle that the job's enqueue gave."""
        return self._handle_of(self._facts["handle"])

    @property
    def parent(self) -> H | None:
        """The workflow that has started this job."""
        view = self._facts["parent"]
        return None if view is None else self._handle_of(view)

    @property
    def attempt(self) -> int:
        """The number of this attempt, from 1. Snoozes, shutdowns and crashes do not raise it."""
        return self._facts["attempt"]

    @property
    def is_last_attempt(self) -> bool:
        """Whether a failure of this attempt makes the job a dead letter."""
        return self._facts["is_last_attempt"]

    @property
    def kind(self) -> str:
        """The kind that the job was stored under, which may be an alias."""
        return self._facts["kind"]

    @property
    def queue(self) -> str:
        """The job's queue."""
        return self._facts["queue"]

    @property
    def group(self) -> str:
        """The worker's group."""
        return self._facts["group"]

    @property
    def enqueued_at(self) -> datetime:
        """When the job was first enqueued."""
        return self._facts["enqueued_at"]

    @property
    def priority(self) -> Priority:
        """The job's priority."""
        return self._facts["priority"]

    @property
    def key(self) -> str | None:
        """The key that the job was enqueued with."""
        return self._facts["key"]

    @property
    def tenant(self) -> str | None:
        """The tenant that the job was enqueued for."""
        return self._facts["tenant"]

    @property
    def tags(self) -> list[str]:
        """The tags that the job was enqueued with."""
        return list(self._facts["tags"])

    @property
    def headers(self) -> dict[str, str]:
        """The headers that the job was enqueued with."""
        return dict(self._facts["headers"])

    @property
    def is_cancelled(self) -> bool:
        """Whether the handler should stop.

        The job is cancelled, the worker is shutting down, or the attempt has timed out or lost its
        lease. To stop early, raise: in a shutdown that costs no attempt, whereas a handler that
        returns has done its job.
        """
        return self._attempt.is_cancelled()

    def __repr__(self) -> str:
        return f"<{type(self).__name__} of attempt {self.attempt} at {self.kind} {self.id}>"

    def _handle_of(self, view: tuple[str, str, bool]) -> H:
        handle: H = self._client._handle_type(self._client._native, view)
        return handle

    def _progress(self, value: object) -> _native.Call[object]:
        return self._attempt.progress(_values.write(_values.ANY, value, "the progress"))


class Context(BaseContext[AsyncClient, AsyncJobHandle]):
    """The context of an `async def` handler."""

    @overload
    async def step(
        self, name: str, work: Callable[P, Awaitable[T]], /, *args: P.args, **kwargs: P.kwargs
    ) -> T: ...
    @overload
    async def step(
        self, name: str, work: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs
    ) -> T: ...
    async def step(self, name: str, work: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        """Calls `work` and stores its value, or gives the value that an earlier attempt stored.

        The value is read as the return annotation of `work`, and must be plain data if that has
        none. A worker that dies between the work and the write leaves the step to run again.
        """
        with closing(Step(self._attempt, self._unclaimed_steps, name, work)) as step:
            if stored := step.stored or await outcome(step.begin()):
                return step.read(stored)
            value = work(*args, **kwargs)
            if inspect.isawaitable(value):
                value = await value
            return step.read(await outcome(step.finish(value)))

    async def progress(self, value: object) -> None:
        """Stores a value of up to 64 KiB for the job's status, in place of the last."""
        await outcome(self._progress(value))

    async def follow_up(self, job: object, **options: Unpack[NewJobOptions]) -> UUID:
        """Stages a job, which is enqueued exactly once if this attempt is the one that succeeds."""
        return UUID(await outcome(self._attempt.follow_up(prepare(job, options)[1])))

    async def cancelled(self, timeout: Duration | None = None) -> bool:
        """Waits until `is_cancelled`, and says whether that came within the timeout."""
        return await outcome(self._attempt.cancelled({"timeout": timeout}))

    async def pause_queue(self, duration: Duration) -> None:
        """Stops the group's workers from starting this queue's jobs for a time."""
        await outcome(self._attempt.pause(False, duration))

    async def pause_tenant(self, duration: Duration) -> None:
        """Like `pause_queue`, for the jobs of this one's tenant alone."""
        await outcome(self._attempt.pause(True, duration))


class SyncContext(BaseContext[Client, JobHandle]):
    """The context of a plain handler: a `Context` whose calls block."""

    def step(self, name: str, work: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs) -> T:
        """As `Context.step`."""
        if inspect.iscoroutinefunction(work):
            raise TypeError(f"the step {name!r} is an `async def`, so its handler must be one too")
        with closing(Step(self._attempt, self._unclaimed_steps, name, work)) as step:
            stored = step.stored or step.begin().wait()
            value: T = step.read(stored or step.finish(work(*args, **kwargs)).wait())
            return value

    def progress(self, value: object) -> None:
        """As `Context.progress`."""
        self._progress(value).wait()

    def follow_up(self, job: object, **options: Unpack[NewJobOptions]) -> UUID:
        """As `Context.follow_up`."""
        return UUID(self._attempt.follow_up(prepare(job, options)[1]).wait())

    def cancelled(self, timeout: Duration | None = None) -> bool:
        """As `Context.cancelled`. With a timeout, it is a sleep that a shutdown cuts short."""
        return self._attempt.cancelled({"timeout": timeout}).wait()

    def pause_queue(self, duration: Duration) -> None:
        """As `Context.pause_queue`."""
        self._attempt.pause(False, duration).wait()

    def pause_tenant(self, duration: Duration) -> None:
        """As `Context.pause_tenant`."""
        self._attempt.pause(True, duration).wait()
