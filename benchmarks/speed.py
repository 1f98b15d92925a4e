"""Times real2sim beside its peers, in one run."""

import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import tyro
from commands import run_command

from real2sim.core.devices import Frame
from real2sim.models.generators import Generators
from real2sim.models.pipeline import Pipeline
from real2sim.rl.vec_env import TaskMixEnv
from real2sim.sim.scenes import load_scene
from real2sim.sim.simulator import Simulator
from real2sim.sim.threads import THREADS

_SECONDS = 4
_PAPER_STEPS_PER_S = 200


def rate(work: Callable[[], object]) -> float:
    """Calls a second, after one to warm up."""
    work()
    started_s, calls = time.perf_counter(), 0
    while (elapsed_s := time.perf_counter() - started_s) < _SECONDS:
        work()
        calls += 1
    return calls / elapsed_s


def row(name: str, ours: float, peer: float | None, peer_name: str, target: float | None) -> dict[str, Any]:
    """`target` is for the ratio."""
    return {
        "name": name,
        "ours": ours,
        "peer": peer,
        "peer_name": peer_name,
        "ratio": peer and ours / peer,
        "target": target,
    }


def peer_rate(program: str, processes: int, *arguments: str) -> float | None:
    """The rate of all the processes together. None where the peer does not run."""
    command = [sys.executable, str(Path(__file__).with_name(program)), str(_SECONDS), *arguments]
    env = os.environ | ({"LP_NUM_THREADS": "0"} if processes > 1 else {})
    running = [subprocess.Popen(command, env=env, stdout=subprocess.PIPE) for _ in range(processes)]
    outputs = [process.communicate()[0] for process in running]
    return None if any(process.returncode for process in running) else sum(map(float, outputs))


def rendering() -> list[dict[str, Any]]:
    peers = {
        "mujoco.Renderer as it comes": peer_rate("opengl_peer.py", 1, "stock"),
        "mujoco.Renderer tuned, one process per core": peer_rate("opengl_peer.py", THREADS, "fastest"),
    }
    scene, rows = load_scene("insertion"), []
    for look, task, batch, target in (("plain", 2, 128, 10), ("randomized", 4, 128, None), ("plain", 2, 1, None)):
        ours = batch * rate(Simulator(scene, [task] * batch, seed=0).render)
        name = f"Render {look}, batches of {batch} (frames/s)"
        rows += [row(name, ours, peer, peer_name, target) for peer_name, peer in peers.items()]
    return rows


def learning(folder: Path) -> list[dict[str, Any]]:
    scene, rows = load_scene("insertion"), []
    # A translator is as fast untrained as trained.
    run_command("record", "--camera", "rig", "--frames", 4, "--out", folder / "real")
    run_command("train-cyclegan", "--domains", folder / "real", "sim", "--steps", 1, "--out", folder / "translator")
    run = run_command(
        "train-policy", "--translator", folder / "translator", "--steps", 80_000, "--out", folder / "policy"
    )
    name = "train-policy --tasks mix, start-up included (steps/s)"
    rows.append(row(name, run["steps"] / run["seconds"], _PAPER_STEPS_PER_S, "Chen et al., as published", 5))

    pipeline = Pipeline(folder / "policy", folder / "translator")
    frame = Frame(np.random.default_rng(0).integers(256, size=(480, 640, 3), dtype=np.uint8))
    ours = rate(lambda: pipeline(frame))
    reference = Generators("reference", scene.image, anchored=False).eval()
    peer = rate(lambda: pipeline.actions(reference.translate(pipeline.preparation(frame), "sim")))
    rows.append(row("640x480 frame to action (frames/s)", ours, peer, "the same with ResNet-9", 2))
    return rows


def grasping(policy: Path) -> list[dict[str, Any]]:
    """Episodes as training has them: task 4, all its shapes, resets, depth noise and hole filling."""
    pipeline, count = Pipeline(policy, None), 128
    env = TaskMixEnv(pipeline.scene, {4: 1}, count, objects="training", seed=0)
    images, stepping_s = env.reset(), []

    def step() -> None:
        nonlocal images
        actions, started_s = pipeline.actions(images), time.perf_counter()
        env.step_async(actions)
        images = env.step_wait()[0]
        stepping_s.append(time.perf_counter() - started_s)

    for _ in range(30):  # Until the episodes are no longer all in one phase.
        step()
    stepping_s.clear()
    with_policy = count * rate(step)
    ours = {"": count / float(np.mean(stepping_s)), ", the policy's time included": with_policy}
    peers = {
        "stock robosuite Lift": (peer_rate("robosuite_peer.py", 1), 200),
        "stock robosuite Lift, one process per core": (peer_rate("robosuite_peer.py", THREADS), None),
    }
    return [
        row(f"Grasp with images{part} (steps/s)", speed, peer, peer_name, target)
        for part, speed in ours.items()
        for peer_name, (peer, target) in peers.items()
    ]


def main(
    grasp_policy: Path = Path("checkpoints/grasp/policy"), as_json: Annotated[bool, tyro.conf.arg(name="json")] = False
) -> None:
    """:param grasp_policy: a trained one, since a grip costs more than free motion. Without it, no grasp rows."""
    with tempfile.TemporaryDirectory() as folder:
        rows = rendering() + learning(Path(folder)) + (grasping(grasp_policy) if grasp_policy.exists() else [])
    if as_json:
        print(json.dumps({"rows": rows}))
        return
    for entry in rows:
        against = (
            "{peer:,.0f} for {peer_name}: {ratio:.1f}x".format(**entry) if entry["peer"] else "a peer that did not run"
        )
        print(f"{entry['name']}: {entry['ours']:,.0f}, against {against}")


if __name__ == "__main__":
    tyro.cli(main)
