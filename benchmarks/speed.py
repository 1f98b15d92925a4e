"""Times real2sim beside its peers, in one run. Usage: python benchmarks/speed.py [--json]"""

import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from commands import run_command

from real2sim.core.devices import Frame
from real2sim.models.generators import Generators
from real2sim.models.pipeline import Pipeline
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


def opengl_rate() -> float | None:
    """The better of one threaded process and one process per core. None where there is no OpenGL."""
    command, rates = [sys.executable, str(Path(__file__).with_name("opengl_peer.py")), str(_SECONDS)], []
    for processes, env in ((1, {}), (THREADS, {"LP_NUM_THREADS": "0"})):
        running = [subprocess.Popen(command, env=os.environ | env, stdout=subprocess.PIPE) for _ in range(processes)]
        outputs = [process.communicate()[0] for process in running]
        if any(process.returncode for process in running):
            return None
        rates.append(sum(map(float, outputs)))
    return max(rates)


def measure(folder: Path) -> list[dict[str, Any]]:
    scene, peer, rows = load_scene("insertion"), opengl_rate(), []
    for name, task, batch, target in (("plain", 2, 128, 10), ("randomized", 4, 128, None), ("plain", 2, 1, None)):
        ours = batch * rate(Simulator(scene, [task] * batch, seed=0).render)
        rows.append(row(f"Render {name}, batches of {batch} (frames/s)", ours, peer, "MuJoCo OpenGL, plain", target))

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


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        rows = measure(Path(folder))
    if "--json" in sys.argv:
        print(json.dumps({"rows": rows}))
        return
    for entry in rows:
        against = "{peer:,.0f} for {peer_name}: {ratio:.1f}x".format(**entry) if entry["peer"] else "no OpenGL here"
        print(f"{entry['name']}: {entry['ours']:,.0f}, against {against}")


if __name__ == "__main__":
    main()
