"""What Redis knows of a job or a queue at one moment."""

from __future__ import annotations

from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import Any, Generic, Literal, TypeAlias, TypeVar, overload

from . import _values
from ._options import Priority, State

T = TypeVar("T")
H = TypeVar("H")

DeadReason: TypeAlias = Literal[
    "exhausted",
    "permanent",
    "undecodable",
    "malformed",
    "unhandled",
    "crashed",
    "expired",
    "damaged",
    "other",
]


@dataclass(frozen=True, kw_only=True)
class FailedAttempt:
    """A job keeps its first failure and its latest 24."""

    attempt: int
    failed_at: datetime
    worker: str
    error: str
    causes: list[str]
    traceback: str | None
    """Kept for the first failure and the latest two."""


def with_history(fields: dict[str, Any]) -> dict[str, Any]:
    return {**fields, "history": [FailedAttempt(**failure) for failure in fields["history"]]}


@dataclass(frozen=True, kw_only=True)
class WaitingFor:
    """One thing that a suspended workflow waits for."""

    kind: Literal["sleep", "signal", "call"]
    name: str
    """The name that the handler gave it."""
    until: datetime | None
    """When a sleep ends, or a wait for a signal times out."""


@dataclass(frozen=True, kw_only=True)
class JobStatus:
    """Where a job stands with one group."""

    state: State
    has_ended: bool
    is_inferred: bool
    """Whether it is `done` only because it is not tracked, and Redis no longer has it."""
    worker: str | None
    due_at: datetime | None
    ended_at: datetime | None
    dead_reason: DeadReason | None
    error: str | None
    waiting_for: list[WaitingFor]
    history: list[FailedAttempt]
    _progress: object = field(repr=False)

    @overload
    def progress(self, as_type: type[T]) -> T | None: ...
    @overload
    def progress(self, as_type: Any = Any) -> Any: ...
    def progress(self, as_type: Any = Any) -> Any:
        """What the handler last reported, if anything: as plain data, or as the given type."""
        return _read(self._progress, as_type, "the progress")


def status_of(fields: dict[str, Any]) -> JobStatus:
    waits = [WaitingFor(**wait) for wait in fields["waiting_for"]]
    return JobStatus(**with_history({**fields, "waiting_for": waits}))


@dataclass(frozen=True, kw_only=True)
class FoundJob(Generic[H]):
    """A job that a search has found."""

    handle: H
    queue: str
    group: str | None
    kind: str | None
    state: State
    enqueued_at: datetime
    due_at: datetime | None
    ended_at: datetime | None
    priority: Priority
    tenant: str | None
    key: str | None
    tags: list[str]
    dead_reason: DeadReason | None
    error: str | None
    history: list[FailedAttempt]
    _payload: object = field(repr=False)

    @overload
    def payload(self, as_type: type[T]) -> T | None: ...
    @overload
    def payload(self, as_type: Any = Any) -> Any: ...
    def payload(self, as_type: Any = Any) -> Any:
        """The job itself, unless it was kept without that: as plain data, or as the given type."""
        return _read(self._payload, as_type, "the payload")


def _read(data: object, as_type: Any, what: str) -> Any:
    if isinstance(data, Exception):
        raise data
    return None if data is None else _values.read(_values.codec_of(as_type), data, what)


@dataclass(frozen=True, kw_only=True)
class Stats:
    """One group's work on one queue."""

    waiting: int
    waiting_is_exact: bool
    startable: int
    running: int
    delayed: int
    suspended: int
    dead: int
    dead_dropped: int
    workers: int
    is_paused: bool
    oldest_waiting: timedelta | None
