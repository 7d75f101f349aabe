"""Enqueueing, and following what was enqueued."""

import asyncio
import threading
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from datetime import datetime, timedelta, timezone
from pathlib import Path
from typing import Any
from uuid import uuid4

import pytest
from support import DEADLINE, GROUP, Background, Command, Task, eventually, job_with, worker

import rillwork
from rillwork import Client, Context, NewJob, errors, testing

HOUR = timedelta(hours=1)
KEYS = "k1:" + "ab" * 32
OF_THE_MODULE = Client()


async def echo(job: Task, ctx: Context) -> int:
    return job.n


def now() -> datetime:
    return datetime.now(timezone.utc)


def test_a_handler_sees_the_options_of_the_enqueue(client: Client) -> None:
    async def describe(job: Task, ctx: Context) -> list[object]:
        assert (ctx.id, str(ctx.handle), ctx.parent) == (handle.id, str(handle), None)
        assert abs(ctx.enqueued_at - now()) < HOUR
        return [
            ctx.kind,
            ctx.queue,
            ctx.group,
            ctx.priority,
            ctx.key,
            ctx.tenant,
            ctx.tags,
            ctx.headers,
        ]

    key = uuid4()
    handle = client.enqueue(
        Task(),
        priority="high",
        key=key,
        tenant=7,
        tags="lone",
        headers={"trace": "é"},
        max_retries=0,
    )
    worker(describe).drain()
    expected = ["task", "task", GROUP, "high", str(key), "7", ["lone"], {"trace": "é"}]
    assert handle.result() == expected


def test_delays_and_times(client: Client) -> None:
    in_lagos = (now() + 2 * HOUR).astimezone(timezone(HOUR))
    later = [client.enqueue(Task(), delay=HOUR), client.enqueue(Task(), delay=3600)]
    later.append(client.enqueue(Task(), at=in_lagos))
    for handle, hours in zip(later, [1, 1, 2], strict=True):
        status = handle.status()
        assert status.state == "delayed"
        assert status.due_at
        assert abs(status.due_at - now() - hours * HOUR) < timedelta(minutes=2)
    assert testing.make_due(client) == 3
    assert later[0].status().state == "waiting"


def test_each_way_to_be_unique(client: Client) -> None:
    ways: list[dict[str, Any]] = [{}, {"unique_for": HOUR}, {"unique_until_started": True}]
    for key, way in enumerate(ways):
        first, twin = (client.enqueue(Task(n), unique=key, **way) for n in (1, 2))
        assert (first.is_duplicate, twin.is_duplicate, twin.id) == (False, True, first.id)
    debounced = [
        client.enqueue(Task(n), unique="d", debounce=HOUR, debounce_at_most=2 * HOUR)
        for n in (1, 2)
    ]
    testing.make_due(client)
    worker(echo).drain()
    assert debounced[0].result() == 2
    again = [client.enqueue(Task(), unique=key, **way).is_duplicate for key, way in enumerate(ways)]
    assert again == [False, True, False]


def test_a_type_gives_its_options_and_templates(client: Client) -> None:
    @rillwork.job(
        queue="mail",
        priority="low",
        key="{to}",
        tenant="shop-{task.n}",
        unique="{to}/{urgent}",
        tags=["to:{to}"],
        groups=["audit"],
        shards=2,
    )
    @dataclass
    class Mail:
        to: str
        task: Task
        urgent: bool = True

    client.enqueue(Mail("ada", Task(3)), tags=["more"], key="own", unique="shop-3")
    [found] = client.jobs("mail", group="audit")
    assert (found.kind, found.priority, found.tenant, found.key) == ("Mail", "low", "shop-3", "own")
    assert sorted(found.tags) == ["more", "to:ada"]
    assert found.payload(Mail) == Mail("ada", Task(3))


def test_a_template_writes_a_key_as_rust_does(client: Client) -> None:
    @rillwork.job(unique="{to}/{urgent}")
    @dataclass
    class Mail:
        to: str | None
        urgent: bool = True

    client.enqueue(Mail("ada"))
    assert client.enqueue(Mail("bob"), unique="ada/true").is_duplicate
    with pytest.raises(errors.InvalidInputError, match="`to` is None"):
        client.enqueue(Mail(None))


def test_a_misplaced_template_or_option_is_refused_by_name(client: Client) -> None:
    for job in [NewJob(Task(1), unique="task-{n}"), NewJob(Task(1), tags=["a", "{ n }"])]:
        with pytest.raises(errors.InvalidInputError, match="write an f-string"):
            client.enqueue(job)
    assert list(client.jobs()) == []
    client.enqueue(Task(1), key="{no field}", tenant="{other}")
    assert [(it.key, it.tenant) for it in client.jobs()] == [("{no field}", "{other}")]

    mistakes: list[tuple[dict[str, Any], str]] = [
        ({"delay": 3}, "`delay` is an option of an enqueue"),
        ({"unique": True}, "`unique` takes a text"),
        ({"unique": "{y}"}, "`y` is not one of the job's fields: n"),
    ]
    for options, words in mistakes:
        with pytest.raises((TypeError, errors.InvalidInputError), match=words):
            rillwork.job(**options)(Task)


def test_expiry_cancelling_and_each_end_without_a_result(client: Client) -> None:
    async def fail(job: Task, ctx: Context) -> None:
        raise rillwork.PermanentError("no such customer")

    expired = client.enqueue(Task(), expires_at=now() - HOUR)
    cancelled, dead = client.enqueue(Task(), expires_in=HOUR), client.enqueue(Task())
    with pytest.raises(TimeoutError) as waiting:
        dead.result(timeout=0.05)
    assert isinstance(waiting.value, errors.TimedOutError)
    assert cancelled.cancel() == "cancelled"
    worker(fail).drain()
    assert dead.cancel() == "too_late"
    with pytest.raises(errors.JobExpiredError):
        expired.result()
    with pytest.raises(errors.JobCancelledError):
        cancelled.result()
    with pytest.raises(errors.JobDiedError, match="no such customer"):
        dead.result()


def test_only_a_tracked_job_has_a_result(client: Client) -> None:
    @rillwork.job
    @dataclass
    class Plain:
        pass

    untracked, tracked = client.enqueue(Plain()), client.enqueue(Plain(), track=True)
    for_a_time = client.enqueue(Plain(), track_for=HOUR)
    worker(lambda job, ctx: object() if ctx.id == untracked.id else 5, Plain).drain()
    assert (untracked.status().state, untracked.status().is_inferred) == ("done", True)
    with pytest.raises(errors.InvalidInputError, match="keeps no result"):
        untracked.result()
    assert client.handle(f" {tracked}\n").result(int) == for_a_time.result() == 5
    with pytest.raises(errors.DecodeError, match="found int where str is expected"):
        tracked.result(str)


def test_bulk_keeps_the_order_and_each_jobs_options(client: Client) -> None:
    jobs = (Task(n) if n else NewJob(Task(n), delay=HOUR) for n in range(2500))
    handles = client.enqueue_all(jobs, tags=iter(["all"]))
    assert [it.status().state for it in handles[:2]] == ["delayed", "waiting"]
    assert client.enqueue_all([]) == []
    ran: list[int] = []
    assert len(list(client.jobs(tag="all"))) == 2500
    worker(lambda job, ctx: ran.append(job.n), concurrency=1).drain()
    assert ran == list(range(1, 2500))


def test_a_jobs_own_options_come_before_those_of_the_bulk(client: Client) -> None:
    jobs = [NewJob(Task(), delay=None, tags=["own"]), NewJob(Task(), at=now() - HOUR)]
    unset, _ = client.enqueue_all(jobs, delay=HOUR, tags=["all"])
    [found] = client.jobs(tag="own")
    assert (found.handle, found.state, sorted(found.tags)) == (unset, "delayed", ["all", "own"])
    assert len([it for it in client.jobs() if it.due_at and it.due_at > now()]) == 1


@pytest.mark.parametrize("turn", range(2))
def test_a_client_with_no_url_follows_the_fixture(rillwork_url: str, turn: int) -> None:
    OF_THE_MODULE.enqueue(Task(turn))
    assert [it.payload(Task) for it in Client(rillwork_url).jobs()] == [Task(turn)]


@pytest.mark.parametrize(
    ("bad", "cause"),
    [
        (Task("x"), errors.EncodeError),  # type: ignore[arg-type]
        (NewJob(Task(), key=""), errors.InvalidInputError),
        (None, OSError),
    ],
)
def test_a_bulk_that_stops_says_what_is_stored(client: Client, bad: object, cause: type) -> None:
    def jobs() -> Iterator[object]:
        yield from map(Task, range(1200))
        if bad is None:
            raise OSError("the source has failed")
        yield from (bad, Task())

    with pytest.raises(errors.BulkError) as stopped:
        client.enqueue_all(jobs())
    error = stopped.value
    assert isinstance(error.__cause__, cause)
    assert (error.failed_at, error.maybe_stored_at) == (1200, [])
    assert [at for at, _ in error.stored] == list(range(1200))
    assert {job_id for _, job_id in error.stored} == {it.handle.id for it in client.jobs("task")}


def test_a_full_queue_refuses_or_is_waited_for(
    client: Client, command: Command, background: Background
) -> None:
    client.enqueue(Task())
    command("queues", "set", "task", "--max-backlog", "1")
    with Client() as fresh, ThreadPoolExecutor(1) as thread:
        with pytest.raises(errors.QueueFullError) as refusal:
            fresh.enqueue(Task())
        assert not refusal.value.maybe_stored
        waiting = thread.submit(fresh.enqueue, Task(9), wait_for_room=DEADLINE)
        background(worker(echo))
        assert waiting.result(DEADLINE).result(timeout=DEADLINE) == 9


def test_a_confirmation_that_cannot_come_is_an_error(rillwork_url: str) -> None:
    with Client(timeout=0.5) as client, pytest.raises(errors.UnconfirmedError) as refusal:
        client.enqueue(Task(), confirm=rillwork.Confirm(replicas=1))
    assert refusal.value.maybe_stored


def test_search_and_stats(client: Client) -> None:
    worker(echo).drain()
    client.enqueue(Task(4711), tenant="acme", key="k")
    client.enqueue(Task(2), delay=HOUR, tags=["order:2"])

    def found(**filters: Any) -> list[int]:
        return sorted(it.payload()["n"] for it in client.jobs(iter(["task"]), **filters))

    assert found() == found(kind="task") == found(since=now() - HOUR) == [2, 4711]
    assert found(tenant="acme") == found(key="k") == found(containing=4711) == [4711]
    assert found(tag="order:2") == found(state="delayed") == [2]
    assert found(until=now() - HOUR) == []
    stats = client.stats("task", GROUP)
    assert (stats.waiting, stats.delayed, stats.running, stats.dead) == (1, 1, 0, 0)
    with pytest.raises(errors.UnknownQueueError):
        client.stats("none", GROUP)


def test_the_async_client_does_the_same_on_any_loop(rillwork_url: str) -> None:
    client = rillwork.AsyncClient()

    async def use(first: int) -> None:
        numbers = range(first, first + 100)
        handles = await asyncio.gather(*(client.enqueue(Task(n)) for n in numbers))
        [later] = await client.enqueue_all([Task()], delay=HOUR, tags=[first])
        assert [it.handle async for it in client.jobs(tag=first)] == [later]
        with pytest.raises(asyncio.TimeoutError):
            await asyncio.wait_for(later.result(), 0.01)
        assert await later.signal("go") == "stored"
        assert await later.cancel() == "cancelled"
        await worker(echo, client=client).drain_async()
        assert await asyncio.gather(*(it.result() for it in handles)) == list(numbers)
        assert (await handles[0].in_group(GROUP).status()).state == "done"
        assert (await client.stats("task", GROUP)).waiting == 0

    asyncio.run(use(0))
    pytest.importorskip("uvloop").run(use(100))


def test_threads_share_a_client_and_a_wait_frees_the_gil(client: Client) -> None:
    handle = client.enqueue(Task(1))
    with ThreadPoolExecutor(9) as threads:
        result = threads.submit(lambda: handle.result(int, timeout=DEADLINE))
        handles = list(threads.map(lambda n: client.enqueue(Task(n)), range(400)))
        worker(echo).drain()
        assert result.result(DEADLINE) == 1
    assert [it.result() for it in handles] == list(range(400))
    eventually(lambda: not any("rillwork" in it.name for it in threading.enumerate()))


def test_encrypted_jobs_need_the_key(client: Client) -> None:
    with Client(encryption_keys=KEYS + "\n", compress=True) as sealed:
        handle = sealed.enqueue(Task(5))
        [found] = client.jobs("task")
        with pytest.raises(errors.MissingCodecError, match="k1"):
            found.payload()
        worker(echo, client=sealed).drain()
        assert handle.result() == 5

        misfit = sealed.enqueue(job_with(dict[str, str])({"ada@example.com": "x"}))
        worker(echo, job_with(dict[str, int]), client=sealed).drain()
        assert str(misfit.status().error).endswith("left out, since the value is encrypted")


def test_a_server_that_is_away_is_a_connection_error(tmp_path: Path) -> None:
    with pytest.raises(ConnectionError) as failure:
        Client(f"unix://{tmp_path}/none", timeout=0.1).enqueue(Task())
    assert isinstance(failure.value, errors.UnavailableError)
    assert not failure.value.maybe_stored
