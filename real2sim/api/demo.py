"""`real2sim demo`."""

import time
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING, Any

from real2sim.api.record import record_or_stop
from real2sim.api.train_cyclegan import RECIPES, train_cyclegan
from real2sim.api.train_policy import train_policy
from real2sim.api.wiring import DEFAULT_SCENE
from real2sim.core.errors import InputError, require_positive, require_seed
from real2sim.core.launch import DeviceName, rank_count
from real2sim.core.progress import say
from real2sim.core.runs import make_empty_folder

if TYPE_CHECKING:
    from real2sim.models.pipeline import Pipeline

_EXAMINED_FRAMES = 48
# Name, folder and tasks of the policies that run with no translator.
_BASELINES = (
    ("Plain-look policy (task 2), no translator", "plain-policy", ("2",)),
    ("Randomized policy (tasks 2-4), no translator", "randomized-policy", ("2", "3", "4:6")),
)


def train_baselines(
    scene: str, out: Path, steps: int | None = None, seed: int = 0, device: DeviceName = "auto"
) -> "dict[str, Pipeline | None]":
    """Train, below `out`, the controllers to compare with. None stands for the blind search."""
    from real2sim.models.pipeline import Pipeline

    for _, folder, tasks in _BASELINES:
        train_policy(tasks=tasks, scene=scene, steps=steps, out=out / folder, seed=seed, resume=True, device=device)
    return {name: Pipeline(out / folder, None, device) for name, folder, _ in _BASELINES} | {"Blind search": None}


def demo(
    *,
    scene: str = DEFAULT_SCENE,
    rig: int = 0,
    baselines: bool = False,
    out: Path | None = None,
    seed: int = 0,
    frames: int = 200,
    episodes: int = 50,
    effort: float = 1.0,
    device: DeviceName = "auto",
) -> dict[str, Any]:
    """Record frames on the rig, train a translator and a policy, score them on the rig, and write a page.

    :param scene: a built-in scene or a scene file.
    :param rig: the seed that picks the rig's materials, room, light and camera.
    :param baselines: also train and score two policies with no translator, and a blind search. Not in `seconds`.
    :param out: a new or empty folder. By default the next free checkpoints/demo-N.
    :param seed: for both trainings and the episodes.
    :param frames: how many to record.
    :param episodes: how many to score.
    :param effort: scales the steps of both trainings.
    :param device: auto is an NVIDIA GPU if there is one, and else the CPU.
    """
    marks_s = {"start": time.monotonic()}
    require_positive(frames=frames, episodes=episodes, effort=effort)
    require_seed(seed)
    require_seed(rig)
    if rank_count() > 1:
        raise InputError("The demo runs in one process. Give torchrun train_cyclegan.py or train_policy.py.")

    from real2sim.cell.proof import require_solvable
    from real2sim.evaluation.demo_page import FirstEpisode, write_demo_page
    from real2sim.evaluation.on_rig import evaluate_on_rig
    from real2sim.evaluation.report import findings
    from real2sim.frames.source import open_frames
    from real2sim.models.device import choose_device
    from real2sim.models.pipeline import Pipeline
    from real2sim.models.translator import Translator
    from real2sim.sim.scenes import load_scene

    choose_device(device)  # A missing GPU is refused before the recording, not after.
    cell = load_scene(scene)
    if cell.second_camera:
        raise InputError(
            "The demo has one camera. With two, record and train a translator for each, and then a policy."
        )
    require_solvable(cell)
    out = Path(out or next(path for index in count(1) if not (path := Path(f"checkpoints/demo-{index}")).exists()))
    make_empty_folder(out)
    real, translator, policy = out / "real", out / "translator", out / "policy"
    translator_steps = max(1, round(effort * RECIPES["scene"][0]))
    policy_steps = max(1, round(effort * cell.policy_steps))

    say(f"Running on rig {rig}, a path-traced stand-in for a real cell. Results go to {out}.")
    record_or_stop(camera=f"rig:{rig}", frames=frames, out=real, scene=scene)
    marks_s["Recording"] = time.monotonic()
    domains = str(real.absolute()), "sim"
    train_cyclegan(domains=domains, scene=scene, steps=translator_steps, out=translator, seed=seed, device=device)
    marks_s["Training the translator"] = time.monotonic()
    train_policy(scene=scene, translator=translator, steps=policy_steps, out=policy, seed=seed, device=device)
    marks_s["Training the policy"] = time.monotonic()
    pipeline, first_episode = Pipeline(policy, translator, device), FirstEpisode()
    result = evaluate_on_rig(cell, pipeline, rig, episodes, seed, [first_episode])
    marks_s["Rig episodes"] = time.monotonic()
    shown, examined = findings(Translator.load(translator), open_frames(real), _EXAMINED_FRAMES, pipeline)
    marks_s["Examining the translator"] = time.monotonic()

    others = {}
    if baselines:
        for name, controller in train_baselines(scene, out, policy_steps, seed, device).items():
            others[name] = evaluate_on_rig(cell, controller, rig, episodes, seed)

    times_s = list(marks_s.values())
    stages_s = {stage: end - start for stage, start, end in zip(list(marks_s)[1:], times_s, times_s[1:], strict=False)}
    page = out / "report.html"
    write_demo_page(page, rig, cell, shown, first_episode, {"Mixed policy with translator": result} | others, stages_s)
    extras = {"stages_s": stages_s, "out": str(out), "report": str(page)} | ({"baselines": others} if others else {})
    verdict = {key: examined[key] for key in ("verdict", "faults")}
    return {"on": f"rig:{rig}"} | result | verdict | {"seconds": times_s[-1] - times_s[0]} | extras
