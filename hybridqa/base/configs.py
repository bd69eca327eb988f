"""Holds values that come from outside to the types of a config's fields."""

from collections.abc import Callable, Mapping
from dataclasses import asdict, fields
from typing import Annotated, Any, Literal, get_args, get_origin


class Limit:
    """`bounds` are those of `msgspec.Meta`, and `wanted` says them in words."""

    def __init__(self, wanted: str, **bounds: Any) -> None:
        self.wanted, self.bounds = wanted, bounds


Size = Annotated[int, Limit("a whole number from 1 to 2**20", ge=1, le=2**20)]
Count = Annotated[int, Limit(f"from 1 to {2**31 - 1}", ge=1, lt=2**31)]
Rate = Annotated[float, Limit("at least 0 and below 1", ge=0, lt=1)]
Switch = Annotated[bool, Limit("true or false")]
File = Annotated[str, Limit("a path", min_length=1)]
Files = Annotated[str | list[str], Limit("a path, or a list of paths")]


# A field's metadata. It is stored only when it is set, so that earlier releases open the rest.
WHEN_SET = {"stored": "when set"}


def stored(config: Any) -> dict[str, Any]:
    unset = [x for x in fields(config) if getattr(config, x.name) == x.default]
    omitted = {field.name for field in unset if field.metadata == WHEN_SET}
    return {name: value for name, value in asdict(config).items() if name not in omitted}


def has_later_fields(config: Any) -> bool:
    """Or a list of files, where the first release takes one."""
    return any(isinstance(x, list) for x in vars(config).values()) or any(
        x.metadata == WHEN_SET and getattr(config, x.name) != x.default for x in fields(config)
    )


def checked(
    config: Any, values: Mapping[str, Any], named: Callable[[str], str] = str
) -> Mapping[str, Any]:
    """`values`, if each keeps its field's limit or choices. `named` spells a field for the user."""
    import msgspec

    for field in fields(config):
        if field.name not in values or values[field.name] is field.default is None:
            continue
        kind: Any = get_args(field.type)[0] if field.default is None else field.type
        if get_origin(kind) is Literal:
            wanted = f"one of {', '.join(get_args(kind))}"
        elif get_origin(kind) is Annotated:
            plain, limit = get_args(kind)
            kind, wanted = Annotated[plain, msgspec.Meta(**limit.bounds)], limit.wanted
        else:
            continue
        try:
            msgspec.convert(value := values[field.name], kind)
        except msgspec.ValidationError:
            raise ValueError(f"{named(field.name)} must be {wanted}, not {value!r}") from None
    return values
