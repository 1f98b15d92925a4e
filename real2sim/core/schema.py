"""The base of every setting that is read from a user's file."""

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
