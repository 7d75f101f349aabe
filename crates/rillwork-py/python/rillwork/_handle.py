"""Following one job."""

from __future__ import annotations

import copy
from typing import TYPE_CHECKING, Any, Literal, TypeVar, overload
from uuid import UUID

from . import _native, _values
from ._calls import outcome
from ._job import JobType
from ._options import Confirm, Duration, Name
from ._views import JobStatus, status_of

if TYPE_CHECKING:
    from typing_extensions import Self

T = TypeVar("T")

Cancellation = Literal["cancelled", "asked", "too_late"]
SignalOutcome = Literal["stored", "duplicate", "too_late"]


class BaseHandle:
    __slots__ = ("_client", "_group", "_job_type", "_view")

    def __init__(
        self, client: _native.Client, view: tuple[str, str, bool], job_type: JobType | None = None
    ) -> None:
        self._client, self._view, self._job_type = client, view, job_type
        self._group: str | None = None

    @property
    def id(self) -> UUID:
        """The job's id, which it keeps through retries and replays."""
        return UUID(self._view[1])

    @property
    def is_duplicate(self) -> bool:
        """Whether the enqueue found an earlier job with its unique key, whose handle this is."""
        return self._view[2]

    def in_group(self, group: str) -> Self:
        """The same job, for a status or a result from this group in place of the primary one."""
        other = copy.copy(self)
        other._group = group
        return other

    def __str__(self) -> str:
        return self._view[0]

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self})"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, BaseHandle) and self._address == other._address

    def __hash__(self) -> int:
        return hash(self._address)

    @property
    def _address(self) -> tuple[str, str | None]:
        return self._view[0], self._group

    def _output_codec(self, as_type: Any) -> _values.Codec:
        if as_type is None and self._job_type is not None:
            return self._job_type.output_codec
        return _values.codec_of(Any if as_type is None else as_type)

    def _signal(self, name: str, value: object, **options: object) -> _native.Call[SignalOutcome]:
        data = _values.write(_values.ANY, value, "the signal")
        return self._client.signal(self._address, name, data, options)


class JobHandle(BaseHandle):
    """Follows a stored job. It prints as text that `Client.handle` reads back, in any language."""

    __slots__ = ()

    def status(self) -> JobStatus:
        """Where the job stands."""
        return status_of(self._client.status(self._address).wait())

    @overload
    def result(self, as_type: type[T], *, timeout: Duration | None = None) -> T: ...
    @overload
    def result(self, as_type: Any = None, *, timeout: Duration | None = None) -> Any: ...
    def result(self, as_type: Any = None, *, timeout: Duration | None = None) -> Any:
        """Waits for a tracked job to end, and gives its output.

        That is read as `as_type`, or else as the `output` of the type that was enqueued, or else as
        plain data. It raises `JobDiedError`, `JobCancelledError`, `JobExpiredError`,
        `UnknownJobError` or `TimedOutError`.
        """
        codec = self._output_codec(as_type)
        data = self._client.result(self._address, {"timeout": timeout}).wait()
        return _values.read(codec, data, "the job's output")

    def cancel(self) -> Cancellation:
        """Cancels the job. A handler that is running it is only `asked`, and may still succeed."""
        return self._client.cancel(self._address).wait()

    def signal(
        self,
        name: str,
        value: object = None,
        *,
        id: Name | None = None,
        confirm: Confirm | None = None,
    ) -> SignalOutcome:
        """Sends a workflow a value. A second signal with the same `id` is a `duplicate`."""
        return self._signal(name, value, id=id, confirm=confirm).wait()


class AsyncJobHandle(BaseHandle):
    """A `JobHandle` whose calls are awaited."""

    __slots__ = ()

    async def status(self) -> JobStatus:
        """As `JobHandle.status`."""
        return status_of(await outcome(self._client.status(self._address)))

    @overload
    async def result(self, as_type: type[T], *, timeout: Duration | None = None) -> T: ...
    @overload
    async def result(self, as_type: Any = None, *, timeout: Duration | None = None) -> Any: ...
    async def result(self, as_type: Any = None, *, timeout: Duration | None = None) -> Any:
        """As `JobHandle.result`."""
        codec = self._output_codec(as_type)
        data = await outcome(self._client.result(self._address, {"timeout": timeout}))
        return _values.read(codec, data, "the job's output")

    async def cancel(self) -> Cancellation:
        """As `JobHandle.cancel`."""
        return await outcome(self._client.cancel(self._address))

    async def signal(
        self,
        name: str,
        value: object = None,
        *,
        id: Name | None = None,
        confirm: Confirm | None = None,
    ) -> SignalOutcome:
        """As `JobHandle.signal`."""
        return await outcome(self._signal(name, value, id=id, confirm=confirm))
