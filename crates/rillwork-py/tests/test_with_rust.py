"""Python beside the Rust program `tests/examples/python_peer.rs`, and the examples."""

import enum
import json
import re
import urllib.error
import urllib.request
from dataclasses import dataclass, make_dataclass
from datetime import date, datetime, time, timedelta, timezone
from decimal import Decimal
from typing import Any, Literal
from uuid import UUID

import pydantic
import pytest
from support import DEADLINE, ROOT, Background, Program, Start, built, eventually, worker

import rillwork
from rillwork import Client, Context, errors


class Colour(enum.Enum):
    RED = "red"
    GREEN = "green"


@dataclass
class Card:
    last_digits: str


@dataclass
class Cash:
    pass


@dataclass
class Circle:
    radius: int
    type: Literal["circle"] = "circle"


@dataclass
class Square:
    side: int
    type: Literal["square"] = "square"


@dataclass
class Line:
    id: UUID
    quantity: int
    note: str | None


ID = UUID("0191f3a0-7c1e-7000-8000-00000000beef")
MOMENT = datetime(2024, 2, 29, 9, 0, 45, 123456, timezone(-timedelta(hours=3, minutes=30)))

# The peer's name for a Rust type, the Python type, a value, and how Rust shows that.
PAIRS: list[tuple[str, Any, object, str]] = [
    ("string", str, 'zoë "😀"\0', r'"zoë \"😀\"\0"'),
    ("vec", bytes, b"\0\xff", "[0, 255]"),
    ("bytebuf", bytes, b"\0\xff", "[0, 255]"),
    ("uuid", UUID, ID, str(ID)),
    ("chrono", datetime, MOMENT, "2024-02-29T09:00:45.123456-03:30"),
    ("naive", datetime, MOMENT.replace(tzinfo=None), "2024-02-29T09:00:45.123456"),
    ("date", date, MOMENT.date(), "2024-02-29"),
    ("clock", time, time(9, 0, 45, 120000), "09:00:45.12"),
    ("jiff", datetime, MOMENT, "2024-02-29T12:30:45.123456Z"),
    ("time", datetime, MOMENT, "Rfc3339(2024-02-29 9:00:45.123456 -03:30:00)"),
    ("system", datetime, MOMENT, "SystemTime { tv_sec: 1709209845, tv_nsec: 123456000 }"),
    ("duration", timedelta, timedelta(days=1, microseconds=5), "86400.000005s"),
    ("decimal", Decimal, Decimal("-12345678901234567890.10"), "-12345678901234567890.10"),
    ("decimal", Decimal, Decimal("1E-10"), "0.0000000001"),
    ("colour", Colour, Colour.GREEN, "Green"),
    ("payment", Card | Cash, Card("4242"), 'Card { last_digits: "4242" }'),
    ("payment", Card | Cash, Cash(), "Cash"),
    ("shape", Circle | Square, Square(2), "Square { side: 2 }"),
    ("option", bool | None, None, "None"),
    ("option", bool | None, False, "Some(false)"),
    ("i64", int, -(2**63), "-9223372036854775808"),
    ("i64", int, 2**63 - 1, "9223372036854775807"),
    ("u64", int, 2**64 - 1, "18446744073709551615"),
    ("f64", float, 0.1 + 0.2, "0.30000000000000004"),
    ("map", dict[int, tuple[str, int]], {7: ("a", -1)}, '{7: ("a", -1)}'),
    ("lines", list[Line], [Line(ID, 2, None)], f"[Line {{ id: {ID}, quantity: 2, note: None }}]"),
]


def as_dataclass(**fields: Any) -> Any:
    return make_dataclass("Holder", list(fields.items()))


def as_model(**fields: Any) -> Any:
    return pydantic.create_model("Holder", **fields)


@pytest.mark.parametrize(("name", "hint", "value", "shown"), PAIRS, ids=[it[0] for it in PAIRS])
def test_a_value_passes_both_ways(
    client: Client, rust: Program, name: str, hint: Any, value: object, shown: str
) -> None:
    # pydantic has its own way to write a union of classes.
    for make in [as_dataclass] if name == "payment" else [as_dataclass, as_model]:
        to_rust = rillwork.job(kind=f"to-rust-{name}", queue="to-rust")(make(value=hint))
        handle = client.enqueue(to_rust(value=value), track=True)
        output = handle.result(make(shown=str, value=hint), timeout=DEADLINE)
        assert (output.shown, output.value) == (shown, value)

        to_python = rillwork.job(kind=f"to-python-{name}")(make(value=hint))
        assert [(it.value, type(it.value)) for it in received(client, to_python)] == [
            (value, type(value))
        ]


def received(client: Client, job_type: type) -> list[Any]:
    jobs: list[Any] = []
    eventually(lambda: any(it.state == "waiting" for it in client.jobs()))
    worker(lambda job, ctx: jobs.append(job), job_type).drain()
    return jobs


def test_the_time_crates_own_form_is_read(client: Client, rust: Program) -> None:
    sender = rillwork.job(kind="send-offset-time")(as_dataclass())
    client.enqueue(sender(), track=True).result(timeout=DEADLINE)
    [job] = received(client, rillwork.job(kind="offset-time")(as_dataclass(value=datetime)))
    assert job.value.isoformat() == MOMENT.isoformat()


def test_rust_names_the_field_that_it_cannot_take(client: Client, rust: Program) -> None:
    job_type = rillwork.job(kind="to-rust-lines", queue="to-rust")(as_dataclass(value=list[Line]))
    handle = client.enqueue(job_type([Line(ID, 1, None), Line(ID, 256, None)]), track=True)
    with pytest.raises(errors.JobDiedError, match=r"256.* in the field `value\[1\].quantity`"):
        handle.result(timeout=DEADLINE)


@rillwork.job(output=str)
@dataclass
class Parent:
    number: int


@rillwork.job
@dataclass
class Double:
    number: int


def test_a_python_job_is_the_child_of_a_rust_workflow(
    client: Client, rust: Program, background: Background
) -> None:
    parents = []

    async def double(job: Double, ctx: Context) -> int:
        parents.append(ctx.parent and ctx.parent.id)
        if job.number < 0:
            raise rillwork.PermanentError("it is negative")
        return 2 * job.number

    background(worker(double, Double))
    handle = client.enqueue(Parent(21))
    eventually(lambda: [it.kind for it in handle.status().waiting_for] == ["signal"])
    [wait] = handle.status().waiting_for
    assert isinstance(wait, rillwork.WaitingFor)
    assert (wait.name, wait.until) == ("approved", None)
    assert handle.signal("approved", ID, id=1) == "stored"
    assert handle.result(timeout=DEADLINE) == f"42 by {ID}"
    assert handle.signal("approved", ID) == "too_late"
    assert parents == [handle.id]

    with pytest.raises(errors.JobDiedError, match="it is negative"):
        client.enqueue(Parent(-1)).result(timeout=DEADLINE)


def post(url: str, body: object) -> Any:
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    try:
        with direct.open(url, json.dumps(body).encode(), DEADLINE) as reply:
            return json.load(reply)
    except urllib.error.HTTPError as refusal:
        with refusal:
            return json.load(refusal)


def url_in(server: Program) -> str:
    return eventually(lambda: re.search(r"http://127.0.0.1:\d+", server.output()))[0]


@pytest.mark.parametrize(
    "serve",
    [
        [ROOT / "examples/python/shop.py", "serve", "--port=0"],
        [
            *("-m", "gunicorn", "--preload", "--workers=2", "--bind=127.0.0.1:0"),
            *("--no-control-socket", f"--chdir={ROOT / 'examples/python'}", "shop:app"),
        ],
    ],
    ids=["alone", "gunicorn"],
)
def test_the_example_of_a_shop(start: Start, serve: list[str]) -> None:
    workflow = start(built("examples/shop_workflow"))
    start(ROOT / "examples/python/shop.py", "work")
    url = url_in(start(*serve))
    order = {"number": 1, "item": "teapot", "quantity": 2}
    receipt = {"parcel": "parcel-1", "invoice": "order 1: teapot, 25.00 EUR"}
    assert [post(url, order), post(url, order)] == [receipt, receipt]
    assert workflow.output() == "shipped order 1\n"
    assert "in the field `quantity`" in post(url, {**order, "quantity": "2"})["error"]


def test_the_example_of_a_plain_xadd(client: Client, start: Start) -> None:
    assert start(ROOT / "examples/python/enqueue.py", 'zoë "z"@example.com').exit_code() == 0
    jobs: list[Any] = []
    welcome = rillwork.job(kind="welcome")(as_dataclass(to=str))
    worker(lambda job, ctx: jobs.append(job), welcome).drain()
    assert jobs == [welcome('zoë "z"@example.com')]
