"""What a handler can do, as an `async def` and as a plain function."""

import asyncio
import contextvars
import logging
import subprocess
import sys
import threading
from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime, timedelta, timezone
from typing import Any
from uuid import UUID, uuid4

import pytest
from support import (
    DEADLINE,
    GROUP,
    PROGRAMS,
    Background,
    Command,
    Task,
    eventually,
    running,
    worker,
)

import rillwork
from rillwork import Client, Context, SyncContext, errors

Body = Callable[[Task, Any], object]
Form = Callable[[Body], Callable[..., object]]


def as_async(body: Body) -> Callable[..., object]:
    async def handler(job: Task, ctx: Context) -> object:
        await asyncio.sleep(0)
        return body(job, ctx)

    return handler


both_forms = pytest.mark.parametrize("form", [as_async, lambda body: body], ids=["async", "plain"])


@dataclass
class Charge:
    id: UUID
    cents: int


@both_forms
def test_a_failure_is_retried_and_keeps_its_traceback(
    client: Client, form: Form, command: Command, caplog: pytest.LogCaptureFixture
) -> None:
    def look_up(job: Task, ctx: Any) -> None:
        try:
            raise KeyError("customer")
        except KeyError as error:
            raise ValueError(f"attempt {ctx.attempt}, last {ctx.is_last_attempt}") from error

    handle = client.enqueue(Task(), max_retries=1)
    worker(form(look_up)).drain()
    status = handle.status()
    assert (status.state, status.dead_reason) == ("dead", "exhausted")
    assert [it.error for it in status.history] == [
        "ValueError: attempt 1, last False",
        "ValueError: attempt 2, last True",
    ]
    logged = [it for it in caplog.records if it.exc_info]
    assert [(it.name, it.__dict__["job_id"]) for it in logged] == [("rillwork", str(handle.id))] * 2
    for text in status.history[0].traceback, command("dead", "show", str(handle)), caplog.text:
        assert text
        assert ", in look_up\n" in text
        assert "KeyError: 'customer'" in text


def test_a_message_that_is_not_unicode_is_kept_escaped(
    client: Client, caplog: pytest.LogCaptureFixture
) -> None:
    def fail(job: Task, ctx: SyncContext) -> None:
        raise OSError("caf\udce9")

    # pytest could not pass such a record between its processes.
    caplog.set_level(logging.ERROR, "rillwork")
    handle = client.enqueue(Task(), max_retries=0)
    worker(fail).drain()
    assert handle.status().error == "OSError: caf\\udce9"


@both_forms
def test_each_exception_that_steers_a_job(client: Client, form: Form) -> None:
    raised = [
        rillwork.PermanentError("no such customer"),
        rillwork.RetryAfter(timedelta(hours=1), "rate limited"),
        rillwork.Snooze(7200),
        SystemExit(3),
        asyncio.CancelledError(),
    ]

    def throw(job: Task, ctx: Any) -> None:
        raise raised[job.n]

    backoff = rillwork.Backoff(timedelta(hours=9), cap=timedelta(hours=3), fixed=True)
    handles = client.enqueue_all(map(Task, range(len(raised))), backoff=backoff)
    worker(form(throw)).drain()
    dead, *later = (handle.status() for handle in handles)
    assert (dead.dead_reason, len(dead.history)) == ("permanent", 1)
    assert [(it.state, len(it.history)) for it in later] == [("retrying", n) for n in (1, 0, 1, 1)]
    waits = [it.due_at - datetime.now(timezone.utc) for it in later if it.due_at]
    assert [round(wait / timedelta(hours=1)) for wait in waits] == [1, 2, 3, 3]


@pytest.mark.skipif(sys.version_info < (3, 11), reason="task groups came with 3.11")
def test_a_task_group_passes_a_snooze_on(client: Client) -> None:
    async def snooze() -> None:
        raise rillwork.Snooze(3600)

    async def handler(job: Task, ctx: Context) -> None:
        if sys.version_info >= (3, 11):
            async with asyncio.TaskGroup() as group:
                group.create_task(snooze())

    handle = client.enqueue(Task(), max_retries=0)
    worker(handler).drain()
    assert handle.status().state == "retrying"


@both_forms
def test_an_output_that_does_not_fit_is_not_retried(client: Client, form: Form) -> None:
    @rillwork.job(output=list[Charge])
    @dataclass
    class Pay:
        cents: int

    good, bad = client.enqueue_all([Pay(5), Pay(6)])
    outputs: dict[int, Any] = {5: 5, 6: "6"}
    worker(form(lambda job, ctx: [Charge(ctx.id, outputs[job.cents])]), Pay).drain()  # type: ignore[attr-defined]
    assert good.result() == [Charge(good.id, 5)]
    with pytest.raises(errors.JobDiedError, match=r"permanent.*in the field `\[0\].cents`"):
        bad.result()


def test_a_coroutine_that_nobody_awaits_is_no_success(client: Client) -> None:
    handle = client.enqueue(Task(), max_retries=0)
    worker(lambda job, ctx: asyncio.sleep(0)).drain()
    with pytest.raises(errors.JobDiedError, match="has not awaited"):
        handle.result()


def test_steps_progress_and_follow_ups_when_async(client: Client) -> None:
    calls: list[str] = []
    seen: list[Charge] = []

    async def charge(cents: int) -> Charge:
        calls.append("charge")
        if len(calls) == 1:
            raise OSError("the bank is away")
        return Charge(uuid4(), cents)

    async def handler(job: Task, ctx: Context) -> int:
        if job.n:
            calls.append(f"follow-up {job.n}")
            return 0
        if ctx.attempt == 1:
            with pytest.raises(OSError, match="away"):
                await ctx.step("charge", charge, 5)
        paid, plain = await asyncio.gather(
            ctx.step("charge", charge, cents=5), ctx.step("plain", lambda: {"at": ctx.attempt})
        )
        seen.append(paid)
        await ctx.progress(paid)
        await ctx.follow_up(Task(ctx.attempt), priority="low")
        if ctx.attempt == 1:
            raise OSError("the mail is away")
        return plain["at"]

    handle = client.enqueue(Task())
    worker(handler).drain()
    assert handle.result() == 1
    assert calls == ["charge", "charge", "follow-up 2"]
    assert seen == [handle.status().progress(Charge)] * 2


def test_steps_progress_and_follow_ups_on_a_thread(client: Client) -> None:
    seen: list[object] = []

    def charge() -> Charge:
        return Charge(uuid4(), 5)

    def handler(job: Task, ctx: SyncContext) -> None:
        if job.n:
            seen.append(job.n)
            return
        seen.append(ctx.step("charge", charge))
        ctx.progress(ctx.attempt)
        assert ctx.client.handle(str(ctx.handle)).status().progress(int) == ctx.attempt
        ctx.follow_up(Task(ctx.attempt))
        if ctx.attempt == 1:
            raise OSError("the mail is away")

    handle = client.enqueue(Task(), max_retries=1)
    worker(handler).drain()
    assert handle.result() is None
    assert isinstance(seen[0], Charge)
    assert seen == [seen[0], seen[0], 2]


def test_a_misused_step_makes_a_dead_letter(client: Client) -> None:
    def handler(job: Task, ctx: SyncContext) -> None:
        ctx.step("first", lambda: uuid4() if job.n else 1)
        ctx.step("first", lambda: 2)

    twice, untyped = client.enqueue_all([Task(0), Task(1)])
    worker(handler).drain()
    with pytest.raises(errors.JobDiedError, match=r'permanent.*"first"'):
        twice.result()
    with pytest.raises(errors.JobDiedError, match="give the function a return annotation"):
        untyped.result()


def test_a_step_that_is_cancelled_at_any_moment_can_be_called_again(client: Client) -> None:
    async def handler(job: Task, ctx: Context) -> int:
        first = asyncio.create_task(ctx.step("count", lambda: job.n))
        for _ in range(job.n):
            await asyncio.sleep(0)
        first.cancel()
        await asyncio.wait([first])
        return await ctx.step("count", lambda: job.n) if first.cancelled() else first.result()

    handles = client.enqueue_all(map(Task, range(300)), max_retries=0)
    worker(handler, concurrency=4).drain()
    assert [it.result() for it in handles] == list(range(300))


@pytest.mark.parametrize("error", [SystemExit, KeyboardInterrupt])
@pytest.mark.parametrize("is_in_subtask", [False, True])
def test_a_job_cannot_end_its_worker_with_an_exception(
    client: Client, error: type[BaseException], is_in_subtask: bool
) -> None:
    async def leave() -> None:
        raise error

    async def handler(job: Task, ctx: Context) -> None:
        await (asyncio.create_task(leave()) if is_in_subtask else leave())

    handle = client.enqueue(Task(), max_retries=1)
    worker(handler).drain()
    assert [it.error for it in handle.status().history] == [error.__name__] * 2


def test_a_task_that_ignores_its_cancellation_does_not_hold_up_the_end(client: Client) -> None:
    program = """
import asyncio, rillwork, support

async def stubborn(job, ctx):
    worker.stop()
    while True:
        try:
            await asyncio.sleep(600)
        except asyncio.CancelledError:
            pass

worker = support.worker(stubborn, shutdown_timeout=0)
worker.run()
"""
    handle = client.enqueue(Task(), max_retries=0)
    subprocess.run(
        [sys.executable, "-c", program], cwd=PROGRAMS.parent, timeout=DEADLINE, check=True
    )
    assert handle.status().state == "waiting"


def test_a_timeout_cancels_a_task_before_its_retry(client: Client) -> None:
    events: list[str] = []

    async def handler(job: Task, ctx: Context) -> None:
        events.append(f"start {ctx.attempt}")
        try:
            await asyncio.sleep(DEADLINE)
        finally:
            await asyncio.sleep(0.05)
            events.append(f"cleaned up {ctx.attempt}")

    handle = client.enqueue(Task(), timeout=0.5, max_retries=1)
    worker(handler).drain()
    assert events == ["start 1", "cleaned up 1", "start 2", "cleaned up 2"]
    assert all("timed out" in it.error for it in handle.status().history)
    assert handle.status().dead_reason == "exhausted"


def test_a_thread_keeps_its_slot_past_its_timeout_and_can_store_nothing(
    client: Client, background: Background, caplog: pytest.LogCaptureFixture
) -> None:
    release, events = threading.Event(), []

    def handler(job: Task, ctx: SyncContext) -> int:
        events.append(job.n)
        if job.n == 1:
            release.wait(DEADLINE)
            assert ctx.is_cancelled
            with pytest.raises(errors.LeaseLostError):
                ctx.step("late", lambda: events.append(-1))
            events.append(100)
        return job.n

    stuck, behind = client.enqueue(Task(1), timeout=0.5, max_retries=0), client.enqueue(Task(2))
    one_slot = worker(handler, concurrency=1)
    background(one_slot)
    with pytest.raises(errors.JobDiedError, match="timed out"):
        stuck.result(timeout=DEADLINE)
    eventually(lambda: "past its timeout" in (one_slot.trouble() or ""))
    eventually(lambda: "past its timeout" in caplog.text)
    assert events == [1]
    release.set()
    assert behind.result(timeout=DEADLINE) == 2
    assert (events, stuck.status().state) == ([1, 100, 2], "dead")
    eventually(lambda: one_slot.trouble() is None)


def test_a_running_job_hears_of_its_cancellation(client: Client, background: Background) -> None:
    def on_thread(job: Task, ctx: SyncContext) -> None:
        assert not ctx.cancelled(0)
        ctx.progress("started")
        if ctx.cancelled(DEADLINE):
            raise InterruptedError

    background(worker(on_thread))
    handle = client.enqueue(Task())
    eventually(lambda: handle.status().progress())
    assert handle.cancel() == "asked"
    with pytest.raises(errors.JobCancelledError):
        handle.result(timeout=DEADLINE)


def test_a_shutdown_lets_handlers_finish_and_hands_back_the_rest(client: Client) -> None:
    started: list[int] = []

    async def handler(job: Task, ctx: Context) -> str:
        started.append(job.n)
        await ctx.cancelled()
        if job.n == 1:
            raise InterruptedError
        await asyncio.sleep(DEADLINE if job.n == 2 else 0)
        return "finished"

    handles = client.enqueue_all(map(Task, range(3)), max_retries=0)
    with running(worker(handler, shutdown_timeout=2)):
        eventually(lambda: len(started) == 3)
    assert handles[0].result() == "finished"
    assert [(it.status().state, it.status().history) for it in handles[1:]] == [("waiting", [])] * 2


def test_the_end_of_an_event_loop_costs_no_attempt(client: Client) -> None:
    async def main() -> None:
        async def handler(job: Task, ctx: Context) -> None:
            started.append(job.n)
            await asyncio.sleep(DEADLINE)

        tasks.append(asyncio.create_task(worker(handler).run_async()))
        await asyncio.to_thread(eventually, lambda: len(started) == 20)

    started: list[int] = []
    tasks: list[asyncio.Task[None]] = []
    handles = client.enqueue_all(map(Task, range(20)), max_retries=0)
    asyncio.run(main())
    assert tasks[0].cancelled()
    assert {it.status().state for it in handles} == {"waiting"}


@both_forms
def test_handlers_do_not_share_context_variables(client: Client, form: Form) -> None:
    user = contextvars.ContextVar("user", default=-1)

    def swap(job: Task, ctx: Any) -> int:
        before = user.get()
        user.set(job.n)
        return before

    handles = client.enqueue_all(map(Task, range(20)))
    worker(form(swap), concurrency=1).drain()
    assert {it.result() for it in handles} == {-1}


def test_threads_run_at_once_up_to_the_concurrency(client: Client) -> None:
    meeting, threads = threading.Barrier(4), set()

    def meet(job: Task, ctx: SyncContext) -> None:
        threads.add(threading.get_ident())
        meeting.wait(DEADLINE)

    handles = client.enqueue_all(map(Task, range(40)), max_retries=0)
    worker(meet, concurrency=4).drain()
    assert {it.status().state for it in handles} == {"done"}
    assert 4 <= len(threads) <= 8


def test_limits_keep_a_key_in_order_and_tenants_take_turns(client: Client) -> None:
    busy: set[str | None] = set()
    order: list[tuple[str | None, int]] = []

    async def handler(job: Task, ctx: Context) -> None:
        assert ctx.tenant not in busy
        busy.add(ctx.tenant)
        await asyncio.sleep(0.002)
        order.append((ctx.tenant, job.n))
        busy.remove(ctx.tenant)

    client.enqueue_all(map(Task, range(60)), tenant="giant", key="k", max_retries=0)
    client.enqueue_all(map(Task, range(3)), tenant="small", key="k", max_retries=0)
    limited = worker(handler).limits("task", per_key_concurrency=1, rate=(1000, 1))
    limited.limits("task", also_rates=[(10_000, 60)]).queue_slots("task", 8).drain()
    assert [n for tenant, n in order if tenant == "giant"] == list(range(60))
    assert order.index(("small", 2)) < order.index(("giant", 59))


def test_a_handler_can_pause_its_queue(client: Client, background: Background) -> None:
    async def handler(job: Task, ctx: Context) -> None:
        await ctx.pause_tenant(3600)
        await ctx.pause_queue(timedelta(hours=1))

    background(worker(handler))
    client.enqueue(Task(), tenant="acme", max_retries=0).result(timeout=DEADLINE)
    assert client.stats("task", GROUP).is_paused


def test_the_engine_logs_through_logging(
    rillwork_url: str, caplog: pytest.LogCaptureFixture
) -> None:
    with caplog.at_level(logging.INFO, "rillwork"):
        worker(lambda job, ctx: None, name="ada").drain()
    *_, started, stopped = caplog.records
    assert (started.name, started.levelname) == ("rillwork", "INFO")
    assert started.message.startswith('the worker has started group="workers" consumer="ada-')
    assert stopped.message == "the worker has stopped"
