"""The keyword arguments. `None` always means that one is not given."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import KW_ONLY, dataclass
from datetime import datetime, timedelta
from os import PathLike
from typing import Literal, TypeAlias, TypedDict
from uuid import UUID

Duration: TypeAlias = timedelta | float
"""A number is in seconds."""
Name: TypeAlias = str | int | UUID
"""An integer or a UUID stands for its text."""
File: TypeAlias = str | PathLike[str]
Rate: TypeAlias = tuple[int, Duration]
"""So many starts in each such time."""
Priority: TypeAlias = Literal["high", "normal", "low"]
State: TypeAlias = Literal[
    "waiting",
    "delayed",
    "blocked",
    "running",
    "retrying",
    "suspended",
    "done",
    "dead",
    "cancelled",
    "unknown",
]


@dataclass(frozen=True)
class Backoff:
    """The wait after a failure: `delay` at first and twice as long each time, unless `fixed`."""

    delay: Duration
    _: KW_ONLY
    cap: Duration | None = None
    fixed: bool = False


@dataclass(frozen=True, kw_only=True)
class Confirm:
    """What must have a job before it is reported as stored, besides the primary's memory."""

    replicas: int = 0
    fsync: bool = False


class _SharedOptions(TypedDict, total=False):
    max_retries: int | None
    backoff: Backoff | Duration | None
    timeout: Duration | None
    priority: Priority | None
    unique_for: Duration | None
    unique_until_started: bool | None
    debounce: Duration | None
    debounce_at_most: Duration | None
    expires_in: Duration | None
    track_for: Duration | None


class JobOptions(_SharedOptions, total=False):
    """The options of a job's type."""

    queue: str | None
    aliases: Iterable[str] | None
    former_queues: Iterable[str] | None
    groups: Iterable[str] | None
    shards: int | None


class NewJobOptions(_SharedOptions, total=False):
    """What one job can have in place of its type's options."""

    delay: Duration | None
    at: datetime | None
    key: Name | None
    tenant: Name | None
    tags: Iterable[Name] | None
    unique: Name | None
    expires_at: datetime | None
    track: bool | None
    headers: Mapping[str, Name] | None


class SendOptions(TypedDict, total=False):
    confirm: Confirm | None
    wait_for_room: Duration | None


class EnqueueOptions(NewJobOptions, SendOptions, total=False):
    """A job's options, and what its enqueue waits for."""


class ClientSettings(TypedDict, total=False):
    """How a client reaches Redis, and how it stores values."""

    prefix: str | None
    timeout: Duration | None
    max_payload: int | None
    confirm: Confirm | None
    tls_ca: File | None
    tls_identity: tuple[File, File] | None
    compress: bool | None
    encryption_keys: str | None


class JobFilters(TypedDict, total=False):
    """What a search asks of a job."""

    tag: Name | None
    kind: str | None
    state: State | None
    tenant: Name | None
    key: Name | None
    group: str | None
    containing: Name | None
    since: datetime | None
    until: datetime | None


class WorkerSettings(TypedDict, total=False):
    """A worker's settings, with the names and defaults that they have in Rust."""

    concurrency: int | None
    name: str | None
    lease: Duration | None
    shutdown_timeout: Duration | None
    unhandled_timeout: Duration | None
    undecodable_timeout: Duration | None
    ignore: Iterable[str] | None


class Limits(TypedDict, total=False):
    """Limits that hold across a group's workers."""

    rate: Rate | None
    also_rates: Iterable[Rate] | None
    burst: int | None
    concurrency: int | None
    per_key_rate: Rate | None
    per_key_concurrency: int | None
    per_tenant_rate: Rate | None
    also_per_tenant_rates: Iterable[Rate] | None
    per_tenant_concurrency: int | None
    strict_priority: Duration | None
