"""This process's place among those that `torchrun` started. Without it there is one, rank 0."""

import os
from typing import Literal

DeviceName = Literal["auto", "cpu", "cuda"]


def _from_torchrun(name: str, alone: int) -> int:
    # Clusters set RANK for other ends too, and only torchrun sets this.
    return int(os.environ[name]) if "TORCHELASTIC_RUN_ID" in os.environ else alone


def rank() -> int:
    return _from_torchrun("RANK", 0)


def rank_count() -> int:
    return _from_torchrun("WORLD_SIZE", 1)


def rank_on_machine() -> int:
    return _from_torchrun("LOCAL_RANK", 0)


def ranks_on_machine() -> int:
    return _from_torchrun("LOCAL_WORLD_SIZE", 1)


def is_first_rank() -> bool:
    """Only that one writes files and reports."""
    return rank() == 0
