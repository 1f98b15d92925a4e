"""A finished model on disk: `weights.safetensors` and `model.json`. docs/checkpoints.md describes the format."""

import hashlib
from importlib.metadata import version
from pathlib import Path
from typing import Literal, TypeVar

import safetensors.torch
from pydantic import Field
from torch import nn

from real2sim.core.capture import CaptureSettings
from real2sim.core.devices import Origin
from real2sim.core.errors import InputError
from real2sim.core.runs import MODEL_FILE, RESUME_FILE, replacing
from real2sim.core.scene import Scene
from real2sim.core.schema import Settings, read_versioned
from real2sim.models.actors import Network
from real2sim.models.generators import Domain, Imported, Preset
from real2sim.models.preparation import Preparation

FORMAT_VERSION = 1
WEIGHTS_FILE = "weights.safetensors"
_TRAINERS = {"translator": "train-cyclegan", "policy": "train-policy"}


class Training(Settings):
    """Everything that decides a run's result. A run resumes only with the same."""

    steps: int
    seed: int
    learning_rate: float


class TranslatorSpec(Training):
    kind: Literal["translator"] = "translator"
    preset: Preset
    scene: Scene | None  # None: trained from two folders alone, or imported without one.
    preparation: Preparation
    origin: Origin
    frames_sha256: str
    capture: CaptureSettings | None = None  # Of the live camera that recorded the frames.
    imported: dict[Domain, Imported] | None = None  # By the domain that each generator translates to.

    @property
    def anchored(self) -> bool:
        return self.scene is not None and self.preset == "small"


class PolicySpec(Training):
    kind: Literal["policy"] = "policy"
    network: Network
    scene: Scene
    task_weights: dict[int, float]
    environments: int
    minibatch: int = 128
    translator_sha256: str | None
    origin: Origin | None  # Of the translator's frames. None: it saw only the simulator.


class _Description(Settings):
    format_version: int
    weights_sha256: str
    versions: dict[str, str]
    spec: TranslatorSpec | PolicySpec = Field(discriminator="kind")


Spec = TypeVar("Spec", TranslatorSpec, PolicySpec)


def save_model(folder: Path, spec: TranslatorSpec | PolicySpec, network: nn.Module) -> None:
    weights = safetensors.torch.save({name: value.cpu().contiguous() for name, value in network.state_dict().items()})
    description = _Description(
        format_version=FORMAT_VERSION,
        weights_sha256=hashlib.sha256(weights).hexdigest(),
        versions={name: version(name) for name in ("real2sim", "torch", "mujoco")},
        spec=spec,
    )
    for name, content in ((WEIGHTS_FILE, weights), (MODEL_FILE, description.model_dump_json(indent=1).encode())):
        with replacing(folder / name) as path:
            path.write_bytes(content)


def read_spec(folder: Path, kind: type[Spec]) -> tuple[Spec, str]:
    """A model's description, and the hash of its weights."""
    wanted, path = kind.model_fields["kind"].default, folder / MODEL_FILE
    if not path.is_file():
        if (folder / RESUME_FILE).exists():
            raise InputError(f"{folder} is unfinished. Run `real2sim {_TRAINERS[wanted]}` again with --resume.")
        raise InputError(f"There is no {wanted} in {folder}. Train one with `real2sim {_TRAINERS[wanted]}`.")
    description = read_versioned(_Description, path, FORMAT_VERSION)
    if not isinstance(description.spec, kind):
        raise InputError(f"{folder} holds a {description.spec.kind}, but a {wanted} is needed here.")
    return description.spec, description.weights_sha256


def load_weights(folder: Path, sha256: str, network: nn.Module) -> None:
    """Fill `network`, and leave it ready for inference."""
    path = folder / WEIGHTS_FILE
    weights = path.read_bytes() if path.is_file() else b""
    if hashlib.sha256(weights).hexdigest() != sha256:
        raise InputError(f"{path} is missing, truncated or from another run. Copy the folder again, or retrain.")
    try:
        network.load_state_dict(safetensors.torch.load(weights))
    except RuntimeError as error:
        raise InputError(
            f"{path} does not fit the network that {MODEL_FILE} describes. Undo any edit to it."
        ) from error
    network.eval().requires_grad_(False)
