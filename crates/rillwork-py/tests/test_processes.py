"""Kills, signals, forks and exits, mostly with workers in processes of their own."""

import multiprocessing
import os
import random
import signal
import time
from contextlib import ExitStack
from pathlib import Path

import pytest
import redis
from programs.work import OnLoop, OnThread
from support import DEADLINE, GROUP, PROGRAMS, Start, Task, eventually, running, worker

from rillwork import Client, errors

WORK = PROGRAMS / "work.py"


@pytest.mark.parametrize("job_type", [OnLoop, OnThread])
def test_a_handler_that_holds_the_gil_for_four_leases_runs_once(
    client: Client, start: Start, job_type: type
) -> None:
    workers = [start(WORK, "run"), start(WORK, "run")]
    client.enqueue(job_type("nothing")).result(timeout=DEADLINE)
    eventually(lambda: client.stats(job_type.__name__, GROUP).workers == 2)
    client.enqueue(job_type("hold the GIL")).result(timeout=DEADLINE)
    assert sum(it.output().count("started hold") for it in workers) == 1


def test_a_killed_workers_job_goes_on_after_its_steps(client: Client, start: Start) -> None:
    first, handle = start(WORK, "run"), client.enqueue(OnLoop("charge"))
    first.says("stored")
    first.process.kill()
    second = start(WORK, "run")
    assert handle.result(timeout=DEADLINE) == second.process.pid
    assert [it.output().count("charged") for it in (first, second)] == [1, 0]


def test_no_job_is_lost_through_kills(client: Client, start: Start) -> None:
    draw = random.Random(1)
    handles = client.enqueue_all(draw.choice([OnLoop, OnThread])("nap") for _ in range(1500))
    for _ in range(3):
        victim, count = start(WORK, "run"), draw.randrange(10, 200)
        eventually(lambda: victim.output().count("started") > count)  # noqa: B023
        victim.process.kill()
    assert not all(it.status().state == "done" for it in handles)
    start(WORK, "run")
    assert len({it.result(timeout=DEADLINE) for it in handles}) > 1


def test_a_job_that_kills_its_workers_becomes_a_dead_letter(client: Client, start: Start) -> None:
    handle = client.enqueue(OnThread("crash"))
    for _ in range(8):
        work = start(WORK, "run")
        eventually(lambda: work.process.poll() or handle.status().has_ended)  # noqa: B023
        if handle.status().has_ended:
            break
    with pytest.raises(errors.JobDiedError, match="crashed"):
        handle.result(timeout=0)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_shuts_down_gracefully(client: Client, start: Start, number: int) -> None:
    work, handle = start(WORK, "run"), client.enqueue(OnLoop("finish at shutdown"))
    work.says("started")
    work.process.send_signal(number)
    assert (work.exit_code(), handle.status().state) == (0, "done")
    assert work.output() == "started finish at shutdown\nreturned\n"


def test_ctrl_c_in_a_drain_is_raised_after_the_shutdown(client: Client, start: Start) -> None:
    handle = client.enqueue(OnLoop("finish at shutdown"))
    work = start(WORK, "drain")
    work.says("started")
    work.process.send_signal(signal.SIGINT)
    assert (work.exit_code(), handle.status().state) == (-signal.SIGINT, "done")
    assert work.output().endswith("KeyboardInterrupt\n")


@pytest.mark.parametrize("job", [OnLoop("sleep"), OnLoop("block"), OnThread("block")], ids=str)
def test_a_second_ctrl_c_ends_it_at_once(client: Client, start: Start, job: object) -> None:
    work, handle = start(WORK, "run"), client.enqueue(job)
    work.says("started")
    work.process.send_signal(signal.SIGINT)
    # Two signals that come together count as one.
    eventually(lambda: not catches(work.process.pid, signal.SIGTERM))
    work.process.send_signal(signal.SIGINT)
    assert work.exit_code() == -signal.SIGINT
    assert (handle.status().has_ended, handle.status().history) == (False, [])


def catches(pid: int, number: int) -> bool:
    mask = Path(f"/proc/{pid}/status").read_text().partition("SigCgt:")[2].split()[0]
    return bool(int(mask, 16) >> (number - 1) & 1)


def test_a_stuck_thread_does_not_hold_up_the_exit(client: Client, start: Start) -> None:
    work, handle = start(WORK, "run", "0.1"), client.enqueue(OnThread("block"))
    work.says("started")
    work.process.terminate()
    assert work.exit_code() == 0
    assert (handle.status().state, handle.status().history) == ("waiting", [])


def test_ctrl_c_ends_a_wait_for_a_result(client: Client, start: Start) -> None:
    handle = client.enqueue(OnLoop("nothing"))
    code = (
        f"import rillwork; job = rillwork.Client().handle('{handle}'); print('now'); job.result()"
    )
    waiter = start("-c", code)
    waiter.says("now")
    with redis.Redis.from_url(os.environ["REDIS_URL"]) as plain:
        eventually(lambda: plain.pubsub_shardchannels())
    waiter.process.send_signal(signal.SIGINT)
    assert waiter.exit_code() == -signal.SIGINT
    assert "KeyboardInterrupt" in waiter.output()


def test_forked_children_use_the_client_and_share_no_ids(client: Client, start: Start) -> None:
    program = start(PROGRAMS / "fork.py")
    assert (program.exit_code(), program.output()) == (0, "")
    ids = [it.handle.id for it in client.jobs("Forked")]
    # The last four bytes are random, and would repeat if the children shared a generator.
    assert len(ids) == 450
    assert len({it.bytes[-4:] for it in ids}) >= 449


def test_a_handler_can_fork(client: Client, start: Start) -> None:
    work, handle = start(WORK, "run"), client.enqueue(OnThread("fork"))
    work.says("the child has its result")
    work.process.terminate()
    assert (work.exit_code(), handle.result()) == (0, -signal.SIGTERM)


# From 3.12 on, any fork of a process with threads warns.
@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_a_stopped_worker_takes_no_job_though_a_child_has_its_sockets(client: Client) -> None:
    # A read blocks for only a second, so one round could miss it on a slow machine.
    for _ in range(3):
        child = multiprocessing.get_context("fork").Process(target=time.sleep, args=(600,))
        with redis.Redis.from_url(os.environ["REDIS_URL"]) as plain, ExitStack() as stack:
            with running(worker(lambda job, ctx: None)):
                eventually(lambda: any("b" in it["flags"] for it in plain.client_list()))
                child.start()
                stack.callback(child.join)
                stack.callback(child.kill)
            client.enqueue(Task())
            assert client.stats("task", GROUP).running == 0


def test_an_import_and_a_new_client_start_no_thread(start: Start) -> None:
    code = "import os, rillwork; rillwork.Client(); print(len(os.listdir('/proc/self/task')))"
    program = start("-c", code)
    assert (program.exit_code(), program.output()) == (0, "1\n")


def test_an_exit_amid_calls_is_quiet_and_hands_jobs_back(client: Client, start: Start) -> None:
    for count in range(1, 6):
        program = start(PROGRAMS / "leave.py")
        assert (program.exit_code(), program.output()) == (0, "")
        assert {(it.state, len(it.history)) for it in client.jobs("Endless")} == {("waiting", 0)}
        assert len(list(client.jobs("Last"))) == count
