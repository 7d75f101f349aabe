"""Programs depend on every public name and parameter, so `public-api.txt` only ever gains lines."""

import importlib
import inspect
import pkgutil
import re
from collections.abc import Callable, Iterator
from functools import cached_property
from pathlib import Path
from types import ModuleType
from typing import Any, get_args, is_typeddict

import rillwork

RECORD = Path(__file__).parents[1] / "public-api.txt"
# The other special names are mostly Python's own, and differ between its versions.
SPECIAL = re.compile(r"__(a?enter|a?exit|a?iter|await|call|eq|getitem|hash|len|str)__")


def is_ours(thing: object) -> bool:
    return str(getattr(thing, "__module__", "")).split(".")[0] == "rillwork"


def of_function(path: str, function: Callable[..., Any], *, has_self: bool) -> Iterator[str]:
    """One line names all that a call needs, so that a further required parameter removes it."""
    parameters = list(inspect.signature(function).parameters.values())[has_self:]
    needed = []
    for position, it in enumerate(parameters):
        if it.kind in (it.POSITIONAL_ONLY, it.POSITIONAL_OR_KEYWORD):
            yield f"{path} takes {it.name} at {position}"
        if it.kind in (it.KEYWORD_ONLY, it.POSITIONAL_OR_KEYWORD):
            yield f"{path} takes {it.name}="
        if it.kind is it.VAR_POSITIONAL:
            yield f"{path} takes *"
        elif it.kind is it.VAR_KEYWORD:
            # The annotation is text that cannot be evaluated, since only type checkers import
            # `Unpack`.
            options = re.fullmatch(r"Unpack\[(\w+)\]", str(it.annotation))
            if options:
                keys = function.__globals__[options[1]].__annotations__
                yield from (f"{path} takes {key}=" for key in keys)
            else:
                yield f"{path} takes **"
        elif it.default is it.empty:
            needed.append(it.name)
    is_async = inspect.iscoroutinefunction(function) or inspect.isasyncgenfunction(function)
    yield f"{path} is {'async' if is_async else 'sync'} and needs ({', '.join(needed)})"


def of_class(path: str, cls: Any) -> Iterator[str]:
    yield f"{path} class"
    if is_typeddict(cls):
        yield from (f"{path} key {key}" for key in cls.__annotations__)
        return
    names = set(getattr(cls, "__members__", ()))
    for base in cls.__mro__:
        is_public = "._" not in base.__module__ or base.__name__ in rillwork.__all__
        if is_public and base not in (cls, object):
            yield f"{path} is a {base.__name__}"
        if is_ours(base):
            assigned = re.findall(r"self\.(\w+) = ", inspect.getsource(base))
            names.update(vars(base), inspect.get_annotations(base), assigned)
    for name in names:
        member = inspect.getattr_static(cls, name, None)
        if SPECIAL.fullmatch(name) and member:
            yield f"{path}.{name}"
        elif name.startswith("_"):
            continue
        elif isinstance(member, property | cached_property):
            yield f"{path}.{name} attribute"
            if getattr(member, "fset", None):
                yield f"{path}.{name} can be set"
        elif inspect.isfunction(member) or isinstance(member, classmethod | staticmethod):
            has_self = inspect.isfunction(member)
            yield from of_function(f"{path}.{name}", getattr(cls, name), has_self=has_self)
        else:
            yield f"{path}.{name} attribute"
    # Only the package makes results, so they can gain fields. A constructor that takes something
    # private is not for programs either.
    init = cls.__init__
    if cls.__module__ == "rillwork._views" or not inspect.isfunction(init):
        return
    if not re.search(r"\b_[a-z]", str(inspect.signature(init))):
        yield from of_function(path, init, has_self=True)


def of_module(module: ModuleType) -> Iterator[str]:
    yield f"{module.__name__} module"
    exported = getattr(module, "__all__", [])
    for name, thing in vars(module).items():
        path = f"{module.__name__}.{name}"
        is_defined_here = getattr(thing, "__module__", None) == module.__name__
        if name in exported:
            yield f"{path} in __all__"
        elif name == "__version__":
            yield path
        elif name.startswith("_") or not is_defined_here:
            continue
        if inspect.isclass(thing):
            yield from of_class(path, thing)
        elif inspect.isfunction(thing):
            yield from of_function(path, thing, has_self=False)
        elif type(thing).__module__ == "_pytest.fixtures":
            yield f"{path} fixture"


def test_the_public_names_are_the_listed_ones() -> None:
    found = set(of_module(rillwork))
    for module in pkgutil.iter_modules(rillwork.__path__):
        if not module.name.startswith("_"):
            found.update(of_module(importlib.import_module(f"rillwork.{module.name}")))
    listed = set(RECORD.read_text().splitlines())
    gone, new = "\n".join(sorted(listed - found)), "\n".join(sorted(found - listed))
    assert not gone, f"these must keep working:\n{gone}"
    assert not new, f"add these to public-api.txt:\n{new}"


def test_the_literals_have_a_word_for_each_variant_in_rust() -> None:
    rust = (RECORD.parents[1] / "rillwork/public-api.txt").read_text()
    literals = {
        "DeadReason": rillwork.DeadReason,
        "JobState": rillwork.State,
        "Priority": rillwork.Priority,
    }
    for enum, literal in literals.items():
        variants = re.findall(rf"^pub rillwork::{enum}::(\w+)$", rust, re.MULTILINE)
        assert set(get_args(literal)) == {variant.lower() for variant in variants}
