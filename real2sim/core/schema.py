"""The base of every setting that is read from a user's file."""

import json
import reprlib
import tomllib
from collections.abc import Callable, Iterable, Iterator
from difflib import get_close_matches
from pathlib import Path
from typing import Any, TypeVar, get_args, get_origin

from pydantic import BaseModel, ConfigDict, ValidationError

from real2sim.core.errors import InputError

Vector3 = tuple[float, float, float]
Keys = tuple[str | int, ...]  # The way to one setting.
Fault = tuple[Keys, str]
LineFinder = Callable[[Keys], int | None]


class Settings(BaseModel):
    """Frozen, checked when built, and strict about unknown keys."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


S = TypeVar("S", bound=Settings)


def suggestion(wrong: str, known: Iterable[str]) -> str:
    """The fix for a name that is not known."""
    names = list(known)
    close = get_close_matches(wrong.lower(), names, n=1)
    return f"Did you mean '{close[0]}'?" if close else f"Use one of: {', '.join(names)}."


def refusal(source: object, faults: Iterable[Fault], line_of: LineFinder) -> InputError:
    lines = (
        f"{f'line {line}, ' if (line := line_of(keys)) else ''}{'.'.join(map(str, keys)) or 'top level'}: {message}"
        for keys, message in faults
    )
    return InputError(f"{source} has settings to correct:\n  " + "\n  ".join(lines))


def _tables(kind: type[Settings], keys: Keys = ()) -> Iterator[tuple[Keys, list[str]]]:
    """The place of each table, and the keys that it takes."""
    yield keys, list(kind.model_fields)
    for key, field in kind.model_fields.items():
        for inner in (field.annotation, *get_args(field.annotation)):
            if get_origin(inner) is None and isinstance(inner, type) and issubclass(inner, Settings):
                yield from _tables(inner, (*keys, key))


def _explain(kind: type[Settings], fault: Any) -> str:
    keys, value = fault["loc"], fault["input"]
    match fault["type"]:
        case "extra_forbidden":
            tables = dict(_tables(kind))
            if homes := [place for place, known in tables.items() if keys[-1] in known]:
                home = f"under [{'.'.join(map(str, homes[0]))}]" if homes[0] else "above the first table"
                return f"this key belongs {home}. Move it there."
            known = tables.get(keys[:-1])
            return f"unknown key. {suggestion(str(keys[-1]), known) if known else 'Remove it.'}"
        case "missing":
            return "the list is too short. Add a value." if isinstance(keys[-1], int) else "it is missing. Add it."
        case "value_error":
            return str(fault["ctx"]["error"])
    return f"{fault['msg']}, but is {reprlib.repr(value)}."


def parse_settings(kind: type[S], values: Any, source: object, line_of: LineFinder = lambda _: None) -> S:
    """Build `kind` from parsed TOML or JSON. `source` names the file in the error."""
    try:
        return kind.model_validate(values)
    except ValidationError as error:
        faults = sorted(error.errors(), key=lambda fault: fault["type"] == "missing")  # A typo's cause comes first.
        raise refusal(source, ((fault["loc"], _explain(kind, fault)) for fault in faults), line_of) from error


def read_entries(path: Path, each: str, example: str, contents: str) -> dict[str, Any]:
    """Read a user's TOML file of `contents`, which has a line like `example` for `each` of them."""
    try:
        return tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except (OSError, ValueError) as error:
        raise InputError(
            f"Cannot read the {contents} in {path}: {error}. It must be UTF-8 TOML, with a line for each {each} "
            f"such as\n  {example}"
        ) from error


def read_versioned(kind: type[S], path: Path, newest_version: int) -> S:
    """Read one of our own JSON files, each of which has a `format_version`."""
    try:
        values = json.loads(path.read_bytes())
        is_newer = values["format_version"] > newest_version
    except (ValueError, KeyError, TypeError) as error:
        raise InputError(f"{path} is truncated or damaged ({error}). Copy it again, or make it anew.") from error
    if is_newer:
        raise InputError(f"{path} was written by a newer real2sim. Upgrade real2sim to open it.")
    return parse_settings(kind, values, path)
