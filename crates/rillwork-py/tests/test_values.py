"""Which values a job can have, and what is said of those that do not fit."""

import enum
import json
import random
from collections.abc import Callable
from dataclasses import dataclass, field, make_dataclass
from datetime import date, datetime, time, timedelta, timezone
from decimal import Decimal
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple, NewType, TypedDict
from uuid import UUID

import pydantic
import pytest
import redis
from support import job_with, worker
from typing_extensions import NotRequired

import rillwork
from rillwork import Client, _values, errors

UserId = NewType("UserId", int)


class Size(enum.IntEnum):
    SMALL = 1
    LARGE = 2


@dataclass(frozen=True)
class Line:
    cents: int
    note: str | None = "none given"


@dataclass
class Tree:
    children: list["Tree"]
    spare: dict[str, "Tree"] | None = None
    depth: int = field(init=False, default=0)


class Address(TypedDict):
    city: str
    floor: "NotRequired[int | None]"


class Point(NamedTuple):
    x: int
    id: UUID


@dataclass
class Converted:
    cents: int

    def __post_init__(self) -> None:
        self.cents *= 100


@dataclass
class Checked:
    weights: list[float]
    anything: Any = None

    def __post_init__(self) -> None:
        assert self.weights


class Cat(pydantic.BaseModel):
    born: datetime | None = None

    @pydantic.field_validator("born", mode="before")
    @classmethod
    def parse(cls, text: str | None) -> datetime | None:
        return datetime.fromisoformat(text.replace("Z", "+00:00")) if text else None


class Dog(pydantic.BaseModel):
    born: datetime | None = None


class Owner(pydantic.BaseModel):
    id: int = pydantic.Field(default=0, serialization_alias="ownerId")
    pet: Cat | Dog | None = None


def draw_type(draw: random.Random, depth: int) -> tuple[Any, Callable[[], object]]:
    """An annotation, and what draws its values."""
    zone = timezone(timedelta(minutes=draw.randint(-700, 700)))

    def moment() -> datetime:
        return datetime.fromtimestamp(draw.uniform(0, 4e9), zone)

    leaves: list[tuple[Any, Callable[[], object]]] = [
        (int, lambda: draw.randint(-(2**63), 2**64 - 1) >> draw.randrange(64)),
        (str, lambda: "".join(chr(draw.randrange(0xD800)) for _ in range(draw.randrange(5)))),
        (bytes, lambda: draw.randbytes(draw.randrange(20))),
        (float, lambda: draw.uniform(-1e30, 1e30)),
        (bool, lambda: draw.random() < 0.5),
        (UUID, lambda: UUID(int=draw.getrandbits(128))),
        (Decimal, lambda: Decimal(draw.getrandbits(70)).scaleb(draw.randint(-99, 99))),
        (datetime, moment),
        (date, lambda: moment().date()),
        (time, lambda: moment().time()),
        (timedelta, lambda: timedelta(seconds=draw.uniform(-1e7, 1e7))),
        (Size, lambda: draw.choice(list(Size))),
        (UserId, lambda: draw.randrange(9)),
        (Annotated[Literal["a", 1], "note"], lambda: draw.choice(["a", 1])),
        (float | int | str, lambda: draw.choice([1, 1.5, "1"])),
    ]
    key, draw_key = draw.choice(leaves)
    if depth == 0:
        return key, draw_key
    item, draw_item = draw_type(draw, depth - 1)
    record = make_dataclass("Record", [("key", key), ("item", item)])
    # It is stored with named fields, which no key can have.
    if key is timedelta:
        return record, lambda: record(draw_key(), draw_item())
    return draw.choice(
        [
            (list[item], lambda: [draw_item() for _ in range(draw.randrange(3))]),  # type: ignore[valid-type]
            (frozenset[key], lambda: frozenset([draw_key(), draw_key()])),  # type: ignore[valid-type]
            (tuple[key, item], lambda: (draw_key(), draw_item())),  # type: ignore[valid-type]
            (dict[key, item], lambda: {draw_key(): draw_item()}),  # type: ignore[valid-type]
            (item | None, lambda: draw.choice([None, draw_item()])),
            (record, lambda: record(draw_key(), draw_item())),
        ]
    )


def test_any_annotated_value_comes_back_as_it_was(client: Client) -> None:
    draw, sent = random.Random(1), {}
    for n in range(400):
        hint, draw_value = draw_type(draw, n % 5)
        job = job_with(hint)(draw_value())
        sent[client.enqueue(job).id] = job
    for found in client.jobs("holder"):
        job = sent.pop(found.handle.id)
        assert found.payload(type(job)) == job
    assert not sent


def test_any_data_is_read_or_refused_with_a_reason() -> None:
    draw, refused = random.Random(2), 0
    for n in range(3000):
        (hint, _), (other, draw_value) = draw_type(draw, n % 3), draw_type(draw, n % 2)
        data = _values.write(_values.codec_of(other), draw_value(), "it")
        try:
            _values.read(_values.codec_of(hint), data, "it")
        except errors.DecodeError:
            refused += 1
    assert 1500 < refused < 3000


def test_the_less_usual_types(client: Client) -> None:
    tree = Tree([Tree([])])
    tree.children[0].depth = 1
    cat, point = Cat.model_validate({"born": "2020-01-01T00:00:00Z"}), Point(1, UUID(int=1))
    value = (tree, {"city": "Lyon"}, point, Path("a/b"), {(1, (2,))}, Checked([1.5]), cat)
    job = job_with(tuple[Tree, Address, Point, Path, set, Checked, Cat])(value)  # type: ignore[type-arg]
    client.enqueue(job)
    assert [it.payload(type(job)) for it in client.jobs()] == [job]
    client.enqueue(job_with(Checked)(Checked([float("nan")], UUID(int=1))))


@pytest.mark.parametrize(
    ("hint", "value", "words"),
    [
        (int, "1", "found str where int is expected, in the field `value`"),
        (int, True, "found bool where int is expected"),
        (list[int], [1, 2**64], r"does not fit in 64 bits, in the field `value\[1\]`"),
        (int, -(2**63) - 1, "does not fit in 64 bits"),
        (str, "\udce9", "lone surrogate.*`value`"),
        (str, None, "found None where str is expected"),
        (list[str], "abc", "found str where a list is expected"),
        (dict[str, list[Line]], {"a": [Line(1.5)]}, r"`value.a\[0\].cents`"),  # type: ignore[arg-type]
        (date, datetime.now(timezone.utc), "found datetime where date is expected"),
        (str | UUID, UUID(int=1), "a UUID would come back as a str"),
        (Converted, Converted(1), "another value.*`value.cents`"),
        (Owner, Owner(id=7), "another value.*`value.id`"),
        (Owner, Owner(pet=Dog()), "another value.*`value.pet`"),
        (Address, {"city": "Lyon", "zip": 1}, "has no field `zip`"),
        (Any, {"a": object()}, "object is not a type that can be stored, in the field `value.a`"),
    ],
)
def test_a_misfit_is_refused_with_its_field(
    client: Client, hint: Any, value: object, words: str
) -> None:
    with pytest.raises(errors.EncodeError, match=words):
        client.enqueue(job_with(hint)(value))
    assert list(client.jobs()) == []


def test_a_type_that_cannot_be_stored_is_named(rillwork_url: str) -> None:
    with pytest.raises(TypeError, match="the field `value` of Holder: complex is not a type"):
        worker(lambda job, ctx: None, job_with(list[complex]))


def test_the_limits_of_size_and_depth(client: Client) -> None:
    holder, nested = job_with(Any), []  # type: ignore[var-annotated]
    with pytest.raises(errors.PayloadTooLargeError):
        client.enqueue(holder(bytes(2 << 20)))
    for _ in range(126):
        nested = [nested]
    client.enqueue(holder(nested))
    assert [it.payload(holder) for it in client.jobs()] == [holder(nested)]
    with pytest.raises(errors.PayloadTooDeepError):
        client.enqueue(holder([[nested]]))
    nested.append(nested)
    with pytest.raises(errors.PayloadTooDeepError):
        client.enqueue(holder(nested))


def run_json(url: str, job_type: type, *payloads: object) -> list[object]:
    """Adds entries as any Redis client can, and gives the jobs that a worker makes of them."""
    with redis.Redis.from_url(url) as plain:
        for payload in payloads:
            plain.xadd("rill:{holder}:stream", {"payload": json.dumps(payload)})
    seen: list[object] = []
    worker(lambda job, ctx: seen.append(job), job_type, concurrency=1).drain()
    return seen


def test_a_stored_misfit_is_a_dead_letter_with_its_field(client: Client, rillwork_url: str) -> None:
    holder = job_with(dict[int, Line])
    good = {"value": {"7": {"cents": 1, "newer": "field"}}}
    seen = run_json(rillwork_url, holder, {"value": {"7": {"cents": "secret"}}}, good, {})
    assert seen == [holder({7: Line(1)})]
    letters = list(client.jobs(state="dead"))
    assert {it.dead_reason for it in letters} == {"undecodable"}
    assert sorted(str(it.error).partition(": ")[2] for it in letters) == [
        "found str where int is expected, in the field `value.7.cents`",
        "missing field `value`",
    ]


def test_a_json_number_is_a_decimal_only_if_a_float_keeps_its_digits(
    client: Client, rillwork_url: str
) -> None:
    holder, long = job_with(Decimal), "12345678901234567.89"
    values = [1.1, 1e20, long, float(long)]
    seen = run_json(rillwork_url, holder, *({"value": value} for value in values))
    assert len(seen) == 3
    assert all(holder(Decimal(text)) in seen for text in ["1.1", "1e20", long])
    (letter,) = client.jobs(state="dead")
    assert "send it as text" in str(letter.error)


class Item(pydantic.BaseModel):
    price: Decimal = pydantic.Field(gt=0)


@rillwork.job(kind="holder", key="{order_id}", output=Item)
class Order(pydantic.BaseModel):
    order_id: UUID = pydantic.Field(alias="orderId")
    items: list[Item]
    site: pydantic.HttpUrl | None = None
    sizes: set[Size] = set()
    password: pydantic.SecretStr | None = None


def test_a_pydantic_model_keeps_its_aliases_and_its_checks(
    client: Client, rillwork_url: str
) -> None:
    fields = {"orderId": str(UUID(int=5)), "items": [{"price": "1.10"}]}
    order = Order.model_validate({**fields, "site": "https://example.com/", "sizes": [2]})
    handle = client.enqueue(order)
    [found] = client.jobs()
    assert (found.key, found.payload()["orderId"]) == (fields["orderId"],) * 2
    worker(lambda job, ctx: job.items[0] if job == order else None, Order).drain()
    assert handle.result() == Item(price=Decimal("1.10"))

    assert run_json(rillwork_url, Order, {**fields, "items": [{"price": -1}]}) == []
    [letter] = client.jobs(state="dead")
    assert str(letter.error).endswith("greater than 0, in the field `items[0].price`")
    with pytest.raises(errors.EncodeError, match=r"asterisks.*`password`"):
        client.enqueue(Order.model_validate({**fields, "password": "hunter2"}))
    order.items[0].price = Decimal(0)
    with pytest.raises(errors.EncodeError, match=r"`items\[0\].price`"):
        client.enqueue(order)
