"""Enqueueing from an iterable of any length, a chunk at a time."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from itertools import islice
from typing import Generic, TypeVar

from . import _native
from ._handle import BaseHandle
from ._job import JobType, prepare
from .errors import BulkError, _of_bulk

H = TypeVar("H", bound=BaseHandle)
Views = list[tuple[str, str, bool]]

# Preparing this many holds an event loop up for a few milliseconds.
_CHUNK = 1000


class Bulk(Generic[H]):
    """The part of `enqueue_all` that is the same whether its calls block or are awaited."""

    def __init__(self, client: _native.Client, handle_type: type[H]) -> None:
        self.handles: list[H] = []
        self._client, self._handle_type = client, handle_type
        self._types: list[JobType] = []

    def calls(
        self, jobs: Iterable[object], options: Mapping[str, object], sending: Mapping[str, object]
    ) -> Iterator[_native.Call[Views]]:
        """Give each call's result to `add` before asking for the next."""
        rest = iter(jobs)
        # Each job reads them anew.
        shared = {n: list(it) if isinstance(it, Iterator) else it for n, it in options.items()}
        while True:
            chunk, self._types, refusal = [], [], None
            try:
                for job in islice(rest, _CHUNK):
                    job_type, new = prepare(job, shared)
                    chunk.append(new)
                    self._types.append(job_type)
            except Exception as error:
                refusal = error
            if chunk:
                yield self._client.enqueue_all(chunk, sending)
            if refusal is not None:
                raise _of_bulk(refusal, 0, [], [])
            if len(chunk) < _CHUNK:
                return

    def add(self, views: Views) -> None:
        make, client = self._handle_type, self._client
        self.handles += [make(client, *each) for each in zip(views, self._types, strict=True)]

    @contextmanager
    def counting_from_the_start(self) -> Iterator[None]:
        """Turns a chunk's error into that of the whole."""
        try:
            yield
        except BulkError as error:
            before, cause = len(self.handles), error.__cause__ or error
            stored = [(at, str(handle.id)) for at, handle in enumerate(self.handles)]
            stored += [(before + at, str(job_id)) for at, job_id in error.stored]
            maybe_stored_at = [before + at for at in error.maybe_stored_at]
            raise _of_bulk(cause, before + error.failed_at, stored, maybe_stored_at) from cause
