"""Walks the request types of the official clients, and makes requests from them."""

import types
import typing

import typing_extensions as extensions

WRAPPERS = (extensions.Required, extensions.NotRequired, extensions.Annotated)


def members(kind):
    """Each member's type, and whether it is required."""
    hints = extensions.get_type_hints(kind, include_extras=True)
    return {name: (hint, extensions.get_origin(hint) is extensions.Required) for name, hint in hints.items()}


def choices(hint):
    origin, arguments = extensions.get_origin(hint), extensions.get_args(hint)
    if origin in WRAPPERS:
        return choices(arguments[0])
    if origin in (typing.Union, types.UnionType):
        return [choice for argument in arguments if argument is not type(None) for choice in choices(argument)]
    return [hint]


def element_of(hint):
    """What a list holds, or None for any other type."""
    origin, arguments = extensions.get_origin(hint), extensions.get_args(hint)
    return arguments[0] if origin not in (None, typing.Literal) and len(arguments) == 1 else None


def records(hint):
    """The kinds of object that a member may be, or may list."""
    found = [inner for choice in choices(hint) for inner in choices(element_of(choice) or choice)]
    return [kind for kind in found if extensions.is_typeddict(kind)]


def least(hint):
    """A value of the type, with only the members that are required or tell its kind."""
    kind = choices(hint)[0]
    if extensions.is_typeddict(kind):
        return {name: least(inner) for name, (inner, needed) in members(kind).items() if needed or name == "type"}
    if extensions.get_origin(kind) is typing.Literal:
        return extensions.get_args(kind)[0]
    return [] if element_of(kind) else {str: "x", int: 1, float: 1.0, bool: False}.get(kind, {})


def strings(hint, text, skipped, path=()):
    """For each free string within the type: its path, and a least value that has `text` there."""
    for kind in choices(hint):
        if kind is str:
            yield path, text
        elif element := element_of(kind):
            yield from ((place, [value]) for place, value in strings(element, text, skipped, path))
        elif extensions.is_typeddict(kind):
            rest = least(kind)
            label = rest.get("type") or rest.get("role") or ""
            for name, (inner, _) in members(kind).items():
                if name not in skipped and f"{label}.{name}" not in skipped:
                    for place, value in strings(inner, text, skipped, (*path, f"{label}.{name}")):
                        yield place, rest | {name: value}
