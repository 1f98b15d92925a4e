"""Limits on how good a measurement must be."""

from dataclasses import dataclass

from real2sim.core.errors import InputError
from real2sim.core.progress import say


@dataclass(frozen=True)
class Limit:
    """Past `warn` a value is doubtful, and past `refuse` useless. Their order says which direction is worse."""

    finding: str  # A sentence with a format field for the value.
    warn: float
    refuse: float
    fix: str

    def _is_past(self, value: float, bound: float) -> bool:
        return not (value - bound) * (self.refuse - self.warn) <= 0  # NaN is past any bound.

    def require(self, value: float) -> None:
        if self._is_past(value, self.refuse):
            raise InputError(f"{self.finding.format(value)}, so the result cannot be trusted. {self.fix}")

    def check(self, value: float) -> None:
        self.require(value)
        if self._is_past(value, self.warn):
            say(f"Warning: {self.finding.format(value)}. {self.fix}")
