"""From a camera's frames to a working vision policy. Each command is a function here, with the same arguments."""

from importlib import import_module
from typing import Any

__all__ = ["calibrate", "demo", "evaluate", "infer", "inspect", "record", "train_cyclegan", "train_policy", "translate"]


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module 'real2sim' has no attribute '{name}'")
    return getattr(import_module(f"real2sim.api.{name}"), name)
