"""Declaring a job's type, and making a job ready to be sent."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Any, TypeVar, overload

from . import _native, _values
from ._options import EnqueueOptions, JobOptions, NewJobOptions
from ._template import Template, refuse_template

if TYPE_CHECKING:
    from typing_extensions import Unpack

J = TypeVar("J")

_DECLARATION = "__rillwork__"
_TEXT_OPTIONS = frozenset({"key", "tenant", "unique", "tags"})
_ONLY_FOR_AN_ENQUEUE = EnqueueOptions.__optional_keys__ - JobOptions.__optional_keys__


class JobType:
    """What `@job` has declared."""

    def __init__(
        self,
        cls: type,
        fields: Collection[str],
        kind: _native.Kind,
        output: Any,
        templates: dict[str, Template],
        tags: list[Template],
    ) -> None:
        self.cls, self.kind, self.name, self.output = cls, kind, kind.name, output
        self._fields, self._templates, self._tags = fields, templates, tags

    # Made at first use, since an annotation may name a class that is defined further down.
    @cached_property
    def codec(self) -> _values.Codec:
        return _values.codec_of(self.cls)

    @cached_property
    def output_codec(self) -> _values.Codec:
        return _values.codec_of(Any if self.output is None else self.output)

    def prepare(self, job: object, layers: list[Mapping[str, object]]) -> _native.NewJob:
        """Later options take the place of earlier ones, and tags add up."""
        payload = _values.write(self.codec, job, self.name)
        for options in filter(None, layers):
            for name in _TEXT_OPTIONS.intersection(options):
                refuse_template(name, options[name], self._fields)
        if not self._templates and not self._tags:
            return _native.NewJob(self.kind, payload, layers)
        own: dict[str, object] = {
            name: template.fill(job)
            for name, template in self._templates.items()
            if all(options.get(name) is None for options in layers)
        }
        own["tags"] = [tag.fill(job) for tag in self._tags]
        return _native.NewJob(self.kind, payload, [own, *layers])


def type_of(cls: type) -> JobType:
    # Not inherited, or a subclass would go as its parent's kind without its own fields.
    declared: JobType | None = cls.__dict__.get(_DECLARATION)
    if declared is None:
        raise TypeError(f"{cls.__qualname__} is not a job's type; decorate it with @rillwork.job")
    return declared


@overload
def job(cls: type[J], /) -> type[J]: ...
@overload
def job(
    *,
    kind: str | None = None,
    output: Any = None,
    key: str | None = None,
    tenant: str | None = None,
    unique: str | None = None,
    tags: Iterable[str] = (),
    **options: Unpack[JobOptions],
) -> Callable[[type[J]], type[J]]: ...
def job(
    cls: type[J] | None = None,
    /,
    *,
    kind: str | None = None,
    output: Any = None,
    key: str | None = None,
    tenant: str | None = None,
    unique: str | None = None,
    tags: Iterable[str] = (),
    **options: Unpack[JobOptions],
) -> type[J] | Callable[[type[J]], type[J]]:
    """Makes a dataclass or a pydantic model a job's type, as `#[job(...)]` does in Rust.

    Its `kind`, by default the class's name, is what producers and workers in any language agree
    on. `output` is the type that its handler returns, which is then kept for `result`. `key`,
    `tenant`, `unique` and `tags` are texts with fields in braces, such as `"order-{order.id}"`.
    """

    def declare(cls: type[J]) -> type[J]:
        if isinstance(cls, str):
            raise TypeError(f"give the kind by name, as in @rillwork.job(kind={cls!r})")
        if misplaced := _ONLY_FOR_AN_ENQUEUE.intersection(options):
            raise TypeError(f"`{min(misplaced)}` is an option of an enqueue, not of a job's type")
        fields = _values.field_names(cls)
        texts = {"key": key, "tenant": tenant, "unique": unique}
        for name, text in texts.items():
            if not isinstance(text, str | None):
                raise TypeError(f'`{name}` takes a text such as "order-{{id}}", not {text!r}')
        declared = JobType(
            cls,
            fields,
            _native.Kind(cls.__name__ if kind is None else kind, output is not None, options),
            output,
            {name: Template(text, fields) for name, text in texts.items() if text is not None},
            [Template(text, fields) for text in ([tags] if isinstance(tags, str) else tags)],
        )
        setattr(cls, _DECLARATION, declared)
        return cls

    return declare if cls is None else declare(cls)


class NewJob:
    """A job with options of its own, for `enqueue_all`."""

    __slots__ = ("job", "options")

    def __init__(self, job: object, **options: Unpack[NewJobOptions]) -> None:
        self.job, self.options = job, options

    def __repr__(self) -> str:
        return f"NewJob({self.job!r}, **{self.options!r})"


def prepare(job: object, options: Mapping[str, object]) -> tuple[JobType, _native.NewJob]:
    """Checks a job or a `NewJob`, whose own options come before these."""
    layers = [options]
    if isinstance(job, NewJob):
        layers, job = [options, job.options], job.job
    elif isinstance(job, type):
        raise TypeError(f"{job.__qualname__} is a class; give an instance of it")
    job_type = type_of(type(job))
    return job_type, job_type.prepare(job, layers)
