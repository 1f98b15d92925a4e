"""Success rates, with their uncertainty."""

from collections.abc import Sequence
from typing import Any

import numpy as np

_Z_95 = 1.959964


def wilson_interval(successes: int, episodes: int) -> tuple[float, float]:
    """The 95% interval of a rate. Unlike the normal approximation, it has a width at 0% and at 100%."""
    middle = (successes + _Z_95**2 / 2) / (episodes + _Z_95**2)
    half = _Z_95 * (successes * (episodes - successes) / episodes + _Z_95**2 / 4) ** 0.5 / (episodes + _Z_95**2)
    return max(0.0, middle - half), min(1.0, middle + half)


def score(successes: Sequence[bool] | np.ndarray, cleans: Sequence[bool] | np.ndarray) -> dict[str, Any]:
    """One entry of each for every episode."""
    result: dict[str, Any] = {"episodes": len(successes)}
    for name, outcomes in (("success", successes), ("clean", cleans)):
        count = int(np.sum(outcomes))
        result |= {f"{name}_rate": count / len(outcomes), f"{name}_interval": wilson_interval(count, len(outcomes))}
    return result
