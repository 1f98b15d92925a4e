"""A pipeline as one ONNX model, and the check of that model against torch. docs/python.md lists its inputs."""

import json
import logging
import warnings
from collections.abc import Iterator, Mapping
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from real2sim.core.devices import Frame
from real2sim.core.errors import InputError, Real2SimError
from real2sim.core.skill import Skill
from real2sim.models.pipeline import Pipeline
from real2sim.models.resampling import Size, resized
from real2sim.models.tensors import as_arrays, as_tensors

try:
    import onnxruntime
    import onnxscript  # noqa: F401 - torch's exporter needs it.
except ImportError as error:
    raise InputError("Export needs the onnx extra. In real2sim's checkout, run: pip install '.[onnx]'") from error

NO_GUARD = (
    "The guard is not inside this model: nothing limits the workspace or the force, stops at a NaN or a lost camera, "
    "or ends the task. The program that runs it must."
)
_CHECKED_FRAMES = 4
# By the end of an output's name. The two runtimes may round a colour to either side.
_TOLERANCES = {"rgb": 1, "depth_m": 1e-4, "action": 1e-3, "displacement_m": 1e-6, "turn_rad": 1e-6}
_TOLERANCES |= {"close": 0, "sees_target": 0}


def _motion(skill: Skill, action: np.ndarray) -> dict[str, np.ndarray]:
    """The fields of the command that this skill uses."""
    fields = vars(skill.command(action))
    return {name: value for name, value in fields.items() if isinstance(value, np.ndarray)}


def _prefixed(prefix: str, images: Mapping[str, Tensor]) -> dict[str, Tensor]:
    return {f"{prefix}_{key}": value for key, value in images.items()}


class _Graph(nn.Module):
    def __init__(self, pipeline: Pipeline) -> None:
        super().__init__()
        self._pipeline, skill = pipeline, pipeline.scene.skill
        # The exporter looks for weights among the submodules.
        self.actor, self.generators = pipeline.actor, pipeline.translator and pipeline.translator.generators
        # A skill maps actions in numpy, which cannot be traced. The map is affine, so it is read off the skill itself.
        at_rest = _motion(skill, np.zeros((1, skill.action_size)))
        self._maps = {
            name: (np.subtract(value, at_rest[name], dtype=np.float32), at_rest[name].astype(np.float32))
            for name, value in _motion(skill, np.eye(skill.action_size)).items()
        }

    def forward(self, inputs: dict[str, Tensor]) -> dict[str, Tensor]:
        prepared = self._pipeline.preparation.tensors(inputs["rgb"], inputs.get("depth_m"))
        seen, shown = self._pipeline.see(prepared)
        outputs = {"action": (action := self._pipeline.act(inputs | seen))}
        for name, (slope, offset) in self._maps.items():
            value = action @ torch.from_numpy(slope) + torch.from_numpy(offset)
            outputs[name] = value > 0 if name == "close" else value
        if shown is not None:
            outputs["sees_target"] = shown
        return outputs | _prefixed("prepared", prepared) | (_prefixed("seen", seen) if self.generators else {})


def _examples(pipeline: Pipeline, size_px: Size, depth_size_px: Size) -> Iterator[dict[str, np.ndarray]]:
    """Inputs for the model: grainy blotches, depth with holes, and robots near the start."""
    rng, image = np.random.default_rng(0), pipeline.scene.image

    def blotches(channels: int, size_px: Size) -> np.ndarray:
        smooth = resized(torch.from_numpy(rng.random((1, channels, 9, 12), np.float32)), size_px)
        return smooth.permute(0, 2, 3, 1).contiguous().numpy()

    for _ in range(_CHECKED_FRAMES):
        colours = blotches(3, size_px)
        inputs = {"rgb": (colours * 235).astype(np.uint8) + rng.integers(20, size=colours.shape, dtype=np.uint8)}
        if image.depth_range_m:
            (near_m, far_m), (distance, solidity) = image.depth_range_m, np.moveaxis(blotches(2, depth_size_px), 3, 0)
            inputs["depth_m"] = (near_m + distance * (far_m - near_m)) * (solidity > 0.2)
        if len(senses := pipeline.scene.resting_senses()):
            inputs["robot"] = senses + rng.normal(0, 0.02, (1, len(senses))).astype(np.float32)
        yield inputs


def _prepared(pipeline: Pipeline, inputs: Mapping[str, np.ndarray]) -> dict[str, Tensor]:
    """As the live loop does it, with its refusal of sizes that the calibration does not describe."""
    depth_m = inputs["depth_m"][0] if "depth_m" in inputs else None
    return as_tensors(pipeline.preparation(Frame(inputs["rgb"][0], depth_m, "the frame to export for")))


@torch.no_grad()
def write_onnx(pipeline: Pipeline, path: Path, size_px: Size, depth_size_px: Size) -> None:
    example = next(_examples(pipeline, size_px, depth_size_px))
    _prepared(pipeline, example)
    graph, inputs, scene = _Graph(pipeline).eval(), as_tensors(example), pipeline.scene
    # The exporter's remarks are about torch's own insides, and none is for a user to act on.
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore"):
        program = torch.onnx.export(
            graph, (), kwargs={"inputs": inputs}, input_names=[*inputs], output_names=[*graph(inputs)], verbose=False
        )
    if program is None:
        raise Real2SimError("torch exported no model. Install the versions in constraints.txt.")
    for node in program.model.graph.all_nodes():
        node.metadata_props.clear()  # Stack traces, which would carry this machine's paths to another.
    facts = {
        "scene": scene.name,
        "skill": scene.skill.model_dump(),
        "control_hz": scene.control_hz,
        "step_limit": scene.step_limit,
        "max_force_n": scene.max_force_n,
        "workspace_m": np.array(scene.skill.workspace_m()).tolist(),
        "origin": pipeline.translator.spec.origin if pipeline.translator else pipeline.spec.origin,
    }
    program.model.doc_string, program.model.metadata_props["real2sim"] = NO_GUARD, json.dumps(facts)
    program.save(path, external_data=False)


@torch.no_grad()
def check_onnx(pipeline: Pipeline, path: Path, size_px: Size, depth_size_px: Size) -> float:
    """Refuse a file that differs from torch. Returns the largest difference in an action, from frame to action.

    Each stage is given the file's own result of the one before. Otherwise a colour that was rounded the other way
    would force a tolerance wide enough to hide a fault.
    """
    session, largest = onnxruntime.InferenceSession(path, providers=["CPUExecutionProvider"]), 0.0
    for inputs in _examples(pipeline, size_px, depth_size_px):
        outputs = dict(zip((output.name for output in session.get_outputs()), session.run(None, inputs), strict=True))
        given, prepared = as_tensors(inputs), _prepared(pipeline, inputs)
        expected = _prefixed("prepared", prepared)
        theirs = as_tensors({key: outputs[f"prepared_{key}"] for key in prepared})
        if pipeline.translator:
            seen, shown = pipeline.see(theirs)
            expected |= _prefixed("seen", seen) | ({} if shown is None else {"sees_target": shown})
            theirs = as_tensors({key: outputs[f"seen_{key}"] for key in prepared})
        expected["action"] = pipeline.act(given | theirs)
        for name, value in (as_arrays(expected) | _motion(pipeline.scene.skill, outputs["action"])).items():
            difference = np.abs(np.subtract(outputs[name], value, dtype=float)).max()
            if not difference <= (most := _TOLERANCES[name.removeprefix("prepared_").removeprefix("seen_")]):
                raise Real2SimError(
                    f"ONNX Runtime's {name} differs from torch's by {difference:.3g}, and at most {most:g} is allowed, "
                    "so the file was not kept. Install the versions in constraints.txt, and export again."
                )
        action = pipeline.act(given | pipeline.see(prepared)[0]).numpy()
        largest = max(largest, float(np.abs(outputs["action"] - action).max()))
    return largest
