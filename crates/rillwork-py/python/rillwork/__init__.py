"""Background jobs on Redis Streams consumer groups.

    @rillwork.job(kind="welcome", max_retries=5)
    @dataclass
    class Welcome:
        to: str

    async def welcome(job: Welcome, ctx: rillwork.Context) -> None:
        print("hello", job.to)

    rillwork.Client().enqueue(Welcome("ada"))
    rillwork.Worker("mailers").register(Welcome, welcome).run()

A job can run more than once if its worker dies, so handlers must be idempotent.
"""

import atexit

from . import _native, errors, testing
from ._client import AsyncClient, Client
from ._context import Context, SyncContext
from ._handle import AsyncJobHandle, JobHandle
from ._job import NewJob, job
from ._options import (
    Backoff,
    ClientSettings,
    Confirm,
    Duration,
    EnqueueOptions,
    JobFilters,
    JobOptions,
    Limits,
    NewJobOptions,
    Priority,
    State,
    WorkerSettings,
)
from ._views import DeadReason, FailedAttempt, FoundJob, JobStatus, Stats, WaitingFor
from ._worker import Worker
from .errors import Error, PermanentError, RetryAfter, Snooze

__all__ = [
    "AsyncClient",
    "AsyncJobHandle",
    "Backoff",
    "Client",
    "ClientSettings",
    "Confirm",
    "Context",
    "DeadReason",
    "Duration",
    "EnqueueOptions",
    "Error",
    "FailedAttempt",
    "FoundJob",
    "JobFilters",
    "JobHandle",
    "JobOptions",
    "JobStatus",
    "Limits",
    "NewJob",
    "NewJobOptions",
    "PermanentError",
    "Priority",
    "RetryAfter",
    "Snooze",
    "State",
    "Stats",
    "SyncContext",
    "WaitingFor",
    "Worker",
    "WorkerSettings",
    "errors",
    "job",
    "testing",
]
__version__: str = _native.VERSION

atexit.register(_native.shut_down)
