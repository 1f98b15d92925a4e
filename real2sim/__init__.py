"""From a camera's frames to a working vision policy. Each command is a function here, with the same arguments."""

from importlib import import_module
from typing import Any

COMMANDS = (
    "align",
    "calibrate",
    "demo",
    "evaluate",
    "export",
    "import_cyclegan",
    "infer",
    "inspect",
    "locate",
    "new",
    "record",
    "report",
    "reset_rig",
    "serve_rig",
    "teach",
    "train_cyclegan",
    "train_policy",
    "translate",
)
# Each is imported on first use, so that `import real2sim` loads no torch.
_MODULES = {name: f"api.{name}" for name in COMMANDS} | {
    "ArmLost": "core.arm",
    "ArmRefused": "core.arm",
    "ArmState": "core.arm",
    "Frame": "core.devices",
    "InputError": "core.errors",
    "Pipeline": "models.pipeline",
    "RobotState": "core.devices",
    "TranslateObservation": "rl.wrappers",
    "Translator": "models.translator",
    "VecTranslateObservation": "rl.wrappers",
}
__all__ = list(_MODULES)


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module 'real2sim' has no attribute '{name}'")
    return getattr(import_module(f"real2sim.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return [*globals(), *__all__]
