"""A row of the speed table, and what the functions that make rows are told."""

from dataclasses import dataclass
from pathlib import Path

from speed_timing import Measured


@dataclass(frozen=True)
class Plan:
    folder: Path  # An empty one, to work in.
    quick: bool
    kuka_photos: Path | None

    @property
    def seconds(self) -> float:
        """For which a rate is taken."""
        return 1.0 if self.quick else 4.0


@dataclass(frozen=True)
class Row:
    name: str
    unit: str  # A rate, or "s".
    ours: float | None
    peer: float | None
    peer_name: str
    ratio: float | None  # Above 1, ours is better.
    target: float | None  # For the ratio. None: the row is there for comparison only.
    lower_bound: bool  # The peer was stopped before it got there, so the true ratio is higher.
    peak_gb: float | None
    peer_peak_gb: float | None
    note: str

    def __str__(self) -> str:
        def figure(value: float | None, peak_gb: float | None) -> str:
            number = "no figure" if value is None else f"{value:,.{0 if value >= 100 else 2}f} {self.unit}"
            return number + (f" in {peak_gb:.2f} GB" if peak_gb else "")

        over = "over " * self.lower_bound
        text = f"{self.name}: {figure(self.ours, self.peak_gb)}. {self.peer_name}: {over}"
        text += figure(self.peer, self.peer_peak_gb)
        if self.ratio:
            text += f". Ratio {over}{self.ratio:.2f}"
        if self.ratio and self.target:
            verdict = "met" if self.ratio >= self.target else "not shown" if self.lower_bound else "MISSED"
            text += f", target {self.target:g}: {verdict}"
        return text + (f" ({self.note})" if self.note else "")


def compare(
    name: str, unit: str, ours: Measured, peer_name: str, peer: Measured, target: float | None, *, bound: bool = False
) -> Row:
    ratio = None
    if ours.value and peer.value:
        ratio = peer.value / ours.value if unit == "s" else ours.value / peer.value
    note = "; ".join(filter(None, (ours.note, peer.note and f"peer: {peer.note}")))
    return Row(name, unit, ours.value, peer.value, peer_name, ratio, target, bound, ours.peak_gb, peer.peak_gb, note)


def within(name: str, ours: Measured, limit_s: float) -> Row:
    """For a time that has a limit in the place of a peer."""
    return compare(name, "s", ours, "The limit", Measured(limit_s), 1)
