"""The base of every setting that is read from a user's file."""

import json
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel, ConfigDict, ValidationError

from real2sim.core.errors import InputError

Vector3 = tuple[float, float, float]


class Settings(BaseModel):
    """Frozen, checked when built, and strict about unknown keys."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


S = TypeVar("S", bound=Settings)


def parse_settings(kind: type[S], values: Any, source: object) -> S:
    """Build `kind` from parsed TOML or JSON. `source` names the file in the error."""
    try:
        return kind.model_validate(values)
    except ValidationError as error:
        faults = (f"{'.'.join(map(str, fault['loc'])) or 'top level'}: {fault['msg']}" for fault in error.errors())
        raise InputError(f"{source} has settings to correct:\n  " + "\n  ".join(faults)) from error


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
