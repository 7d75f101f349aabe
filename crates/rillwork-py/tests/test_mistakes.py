"""Each mistake gets an error that names it."""

import asyncio
import re
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime, timedelta
from pathlib import Path
from typing import Any

import pytest
from support import GROUP, ROOT, Task, worker

import rillwork
from rillwork import Client, errors


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"delay": -1}, "`delay`: expected a timedelta or a number"),
        ({"delay": timedelta(seconds=-1)}, "`delay`"),
        ({"delay": "5s"}, "`delay`"),
        ({"timeout": float("nan")}, "`timeout`"),
        ({"at": datetime(2030, 1, 1)}, "`at`: expected a datetime with a time zone"),
        ({"priority": "urgent"}, "`priority`: expected 'high'"),
        ({"max_retries": True}, "`max_retries`"),
        ({"max_retries": 2**40}, "`max_retries`: expected a smaller number"),
        ({"key": b"k"}, "`key`: expected text"),
        ({"headers": ["a"]}, "`headers`: expected a dict"),
        ({"confirm": 1}, "`confirm`"),
        ({"unique": "k", "unique_for": 1, "debounce": 1}, "either `unique_for` or `debounce`"),
        ({"debounce": 1}, "need a unique key"),
    ],
)
def test_a_bad_option_is_named(client: Client, options: dict[str, Any], words: str) -> None:
    with pytest.raises(errors.InvalidInputError, match=words):
        client.enqueue(Task(), **options)
    assert list(client.jobs()) == []


def test_what_is_no_job_or_no_option(client: Client) -> None:
    @dataclass
    class Subclass(Task):
        more: int = 0

    with pytest.raises(TypeError, match=r"no option .dellay"):
        client.enqueue(Task(), dellay=1)  # type: ignore[call-arg]
    with pytest.raises(TypeError, match="give an instance"):
        client.enqueue(Task)
    with pytest.raises(TypeError, match=r"Subclass is not a job's type"):
        client.enqueue(Subclass())
    with pytest.raises(errors.InvalidInputError):
        client.handle("nonsense")


def test_a_bad_declaration_fails_where_it_stands() -> None:
    @dataclass
    class Good:
        to: str

    with pytest.raises(TypeError, match="goes above @dataclass"):
        rillwork.job(type("Bare", (), {}))
    with pytest.raises(TypeError, match="kind='welcome'"):
        rillwork.job("welcome")  # type: ignore[call-overload]
    with pytest.raises(errors.InvalidInputError, match="two words"):
        rillwork.job(kind="two words")(Good)
    with pytest.raises(errors.InvalidInputError, match="not one of the job's fields: to"):
        rillwork.job(key="{too}")(Good)


def test_bad_settings_fail_before_any_connection(tmp_path: Path) -> None:
    with pytest.raises(errors.InvalidUrlError):
        Client("http://127.0.0.1:1")
    with pytest.raises(errors.InvalidInputError, match="`tls_ca`"):
        Client("rediss://127.0.0.1:1", tls_ca=tmp_path / "none.pem")
    with pytest.raises(errors.InvalidInputError, match="`encryption_keys`") as refusal:
        Client("redis://127.0.0.1:1", encryption_keys="k1:secret")
    assert "secret" not in str(refusal.value)


def test_a_worker_that_is_set_up_wrongly(rillwork_url: str) -> None:
    def generator(job: Task, ctx: object) -> Iterator[None]:
        yield

    async def inside_a_loop() -> None:
        worker(lambda job, ctx: None).run()

    with pytest.raises(TypeError, match="must take a job and a context"):
        worker(lambda job: None)
    with pytest.raises(TypeError, match="is a generator"):
        worker(generator)
    with pytest.raises(errors.SetupError, match="no handler"):
        rillwork.Worker(GROUP).run()
    with pytest.raises(errors.SetupError, match="concurrency must be"):
        worker(lambda job, ctx: None, concurrency=0).run()
    with pytest.raises(errors.SetupError, match="settings for queue"):
        worker(lambda job, ctx: None).limits("tsak", concurrency=1).run()
    with pytest.raises(errors.SetupError, match="weight"):
        worker(lambda job, ctx: None).queue_weight("task", 0).drain()
    with pytest.raises(errors.SetupError, match="slot"):
        worker(lambda job, ctx: None).queue_slots("task", 0).drain()
    with pytest.raises(TypeError, match='no option "slots"'):
        worker(lambda job, ctx: None).limits("task", slots=1).drain()  # type: ignore[call-arg]
    with pytest.raises(errors.SetupError, match="await `run_async`"):
        asyncio.run(inside_a_loop())


def test_each_kind_of_rusts_errors_has_its_exception() -> None:
    recorded = (ROOT / "crates/rillwork/public-api.txt").read_text()
    kinds = set(re.findall(r"^pub rillwork::ErrorKind::(\w+)$", recorded, re.MULTILINE))
    assert len(kinds) > 20
    # Python has no enqueue middleware and no idempotency keys.
    assert {kind for kind in kinds if not hasattr(errors, f"{kind}Error")} <= {
        "Refused",
        "KeyReused",
    }
