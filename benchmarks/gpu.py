"""Times rendering and training on an NVIDIA GPU, beside the targets for an H100."""

import json
import sys
import tempfile
import time
from pathlib import Path
from typing import Annotated, Any

import torch
import tyro

import real2sim
from real2sim.models.device import choose_device
from real2sim.rl.drawing import allocator
from real2sim.sim.scenes import load_scene
from real2sim.sim.simulator import Simulator

_RENDERED_TOGETHER, _RENDERS = 4096, 50
_WIDE = {"environments": 4096, "minibatch": 4096}  # Batches that fill a large GPU.
_WIDE_ROLLOUTS = 12
_LEARNING_STEPS = (40_000, 80_000, 160_000, 320_000)
_LEARNED = 0.95


def row(name: str, ours: float | None, target: float | None, **details: Any) -> dict[str, Any]:
    return {"name": name, "ours": ours, "target": target} | details


def rendering(scene: str, target: float | None) -> dict[str, Any]:
    """In task 4's look, with the CPU's share of each call."""
    simulator = Simulator(load_scene(scene), [4] * _RENDERED_TOGETHER, 0, allocator(choose_device("cuda")))
    views = simulator.views()
    if not torch.is_tensor(simulator.render(views=views)["rgb"]):  # This also compiles the kernels.
        sys.exit("These figures need the gpu extra.")
    torch.cuda.synchronize()
    started_s = time.perf_counter()
    for _ in range(_RENDERS):
        simulator.render(views=views)
    torch.cuda.synchronize()
    rate = _RENDERED_TOGETHER * _RENDERS / (time.perf_counter() - started_s)
    return row(f"Rendering {scene}, {simulator.scene.image}, frames/s", rate, target)


def train(out: Path, **flags: Any) -> dict[str, Any]:
    return real2sim.train_policy(tasks=("4",), out=out, overwrite=True, device="cuda", **flags)


def training(out: Path) -> dict[str, Any]:
    """All of the command but its imports, after a first one has warmed up cuDNN."""
    train(out, steps=1, **_WIDE)
    result = train(out, steps=_WIDE_ROLLOUTS * 16 * _WIDE["environments"], **_WIDE)
    return row("Training insertion on task 4, steps/s", result["steps"] / result["seconds"], 60_000, **_WIDE)


def learning(out: Path) -> dict[str, Any]:
    """The shortest of several trainings with the default batches that is good enough. None if none is."""
    name, tried = f"Insertion learned to {_LEARNED:.0%} on task 4, seconds", []
    for steps in _LEARNING_STEPS:
        seconds = train(out, steps=steps)["seconds"]
        success_rate = real2sim.evaluate(policy=out, device="cuda")["success_rate"]
        tried.append({"steps": steps, "seconds": seconds, "success_rate": success_rate})
        if success_rate >= _LEARNED:
            return row(name, seconds, 30, tried=tried)
    return row(name, None, 30, tried=tried)


def main(as_json: Annotated[bool, tyro.conf.arg(name="json")] = False) -> None:
    """Rates should reach their targets, and seconds stay below."""
    if not torch.cuda.is_available():
        sys.exit("torch finds no NVIDIA GPU, so there is nothing to measure.")
    with tempfile.TemporaryDirectory() as folder:
        rows = [rendering("insertion", 200_000), rendering("grasp", None)]
        rows += [training(Path(folder)), learning(Path(folder))]
    if as_json:
        print(json.dumps({"gpu": torch.cuda.get_device_name(), "rows": rows}))
        return
    print(torch.cuda.get_device_name())
    for one in rows:
        ours = "not reached" if one["ours"] is None else f"{one['ours']:,.1f}"
        print(f"{one['name']}: {ours}" + (f" (target {one['target']:,})" if one["target"] else ""))


if __name__ == "__main__":
    tyro.cli(main, config=(tyro.conf.FlagCreatePairsOff,))
