"""The exceptions that calls raise, one for each kind of trouble, and those that handlers raise."""

from __future__ import annotations

from datetime import timedelta
from uuid import UUID


class Error(Exception):
    """A failed call. Its message names the cause, and never holds a password."""

    maybe_stored: bool = False
    """Whether Redis may have carried out the request all the same."""


class InvalidUrlError(Error, ValueError):
    """The URL is malformed, or has a part that would be misread."""


class InvalidInputError(Error, ValueError):
    """A name, an option or a handle is not acceptable."""


class SetupError(Error):
    """The worker is set up wrongly, or could not start."""


class PayloadTooLargeError(Error, ValueError):
    """The value is larger than the client's `max_payload`."""


class PayloadTooDeepError(Error, ValueError):
    """The value is nested more than 128 levels deep, or contains itself."""


class EncodeError(Error, ValueError):
    """A value does not fit its declared type, or cannot be stored."""


class DecodeError(Error, ValueError):
    """A stored value does not fit the type asked for."""


class AuthError(Error):
    """Redis refused the credentials, or its ACL refused a command."""


class TlsError(Error):
    """The TLS handshake failed, most often over a certificate."""


class UnsupportedError(Error):
    """The server, or the data on it, is of a version that this release cannot use."""


class ShardedError(Error):
    """A queue cannot have both several shards and what was asked for."""


class UnavailableError(Error, ConnectionError):
    """Redis could not be reached, or could not serve, within the client's timeout."""


class UnconfirmedError(Error):
    """The primary has the job, but the replicas or the disk did not confirm it in time."""


class OutOfMemoryError(Error):
    """Redis is at its `maxmemory` limit."""


class WrongTypeError(Error):
    """One of the queue's keys holds a value of another type."""


class UnknownQueueError(Error, LookupError):
    """No queue has this name."""


class UnknownGroupError(Error, LookupError):
    """The queue has no group of this name."""


class InUseError(Error):
    """The change is refused because workers are using what it would change."""


class QueueFullError(Error):
    """The queue's backlog is at its cap, or a job has no room for another signal."""


class JobDiedError(Error):
    """The job became a dead letter, so it has no result."""


class JobCancelledError(Error):
    """The job was cancelled, so it has no result."""


class JobExpiredError(Error):
    """The job did not start by its deadline, so it has no result."""


class UnknownJobError(Error, LookupError):
    """Redis has neither the job nor a record of it."""


class TimedOutError(Error, TimeoutError):
    """The job had not ended when the caller's time was up."""


class LeaseLostError(Error):
    """The attempt is over, or another worker has taken over the job."""


class ServerError(Error):
    """Redis gave an error or a reply that has no other kind."""


class MissingCodecError(Error):
    """A stored value needs an encryption key or a codec that this client lacks."""


class DamagedError(Error):
    """A stored value has been changed since it was encrypted or compressed."""


class BulkError(Error):
    """`enqueue_all` has stopped at a job. Its `__cause__` says why.

    Positions count from 0. A job that neither list has is surely not stored.
    """

    failed_at: int
    stored: list[tuple[int, UUID]]
    """The position and the id of each job that is stored."""
    maybe_stored_at: list[int]
    """The positions of the jobs that may be stored."""


class PermanentError(Exception):
    """Raise it in a handler to make the job a dead letter at once, since no retry would help."""


class RetryAfter(Exception):
    """Raise it in a handler to fail the attempt, and retry after `delay` in place of the backoff."""

    def __init__(self, delay: timedelta | float, message: str = "") -> None:
        self.delay = _as_timedelta(delay)
        super().__init__(self.delay, message)

    def __str__(self) -> str:
        return str(self.args[1]) or f"retry after {self.delay}"


class Snooze(Exception):
    """Raise it in a handler to run the job again after `delay`. It costs no attempt."""

    def __init__(self, delay: timedelta | float) -> None:
        self.delay = _as_timedelta(delay)
        super().__init__(self.delay)


def _as_timedelta(delay: timedelta | float) -> timedelta:
    # A delay that is worked out from a deadline may have just passed.
    return max(delay if isinstance(delay, timedelta) else timedelta(seconds=delay), timedelta())


_BY_KIND = {sort.__name__.removesuffix("Error"): sort for sort in Error.__subclasses__()}


def _of_kind(kind: str, message: str, maybe_stored: bool) -> Error:
    error = _BY_KIND.get(kind, Error)(message)
    error.maybe_stored = maybe_stored
    return error


def _of_bulk(
    cause: BaseException, failed_at: int, stored: list[tuple[int, str]], maybe_stored_at: list[int]
) -> BulkError:
    error = BulkError(f"stopped at position {failed_at}, with {len(stored)} stored: {cause}")
    error.failed_at, error.maybe_stored_at, error.__cause__ = failed_at, maybe_stored_at, cause
    error.stored = [(position, UUID(job_id)) for position, job_id in stored]
    error.maybe_stored = bool(stored or maybe_stored_at)
    return error
