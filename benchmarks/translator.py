"""The translator on the rig: absent objects, precision near contact, disturbances, and few frames.

OUT is the folder of a finished `success.py` run for the same scene. Run it again to go on after a stop.
"""

import shutil
from functools import partial
from pathlib import Path
from typing import Any, Literal

import numpy as np
import tyro
from commands import kept, run_command
from offset_detector import OffsetDetector

from real2sim.cli.summary import summarise
from real2sim.core.insertion import Insertion
from real2sim.core.scene import Scene
from real2sim.evaluation.locator import Locator
from real2sim.models.translator import Translator
from real2sim.rig.cell import Rig
from real2sim.rig.disturbance import ABSENT, KINDS
from real2sim.sim.scenes import load_scene

Row = Literal["absent", "offset", "disturbed", "randomized", "few-frames"]
_FRAMES = 40  # On each rig.
_NEAR_CONTACT_M = 0.0005, 0.004


def photographs(rig: Rig, poses: np.ndarray, translator: Translator) -> dict[str, np.ndarray]:
    frames = []
    for pose in poses:
        rig.world.pose(pose[None])
        frames.append(rig.read())
    return translator.spec.preparation.batch(frames)


def nulls(scene: Scene, seed: int, folder: Path) -> dict[str, Any]:
    translator, counts = Translator.load(folder), {}
    for name, disturb in (("absent", ABSENT), ("present", None)):
        rig = Rig(scene, seed, 1, disturb)
        rig.reset()
        frames = photographs(rig, rig.world.likely_poses(np.random.default_rng(seed), _FRAMES), translator)
        counts[name] = int((~Locator(translator)(frames).found).sum())
    return counts


def offset_errors(scene: Scene, skill: Insertion, seed: int, folder: Path) -> dict[str, Any]:
    rig, translator, rng = Rig(scene, seed, 1), Translator.load(folder), np.random.default_rng(seed)
    tips_m = np.column_stack([rng.uniform(-0.001, 0.001, (_FRAMES, 2)), rng.uniform(*_NEAR_CONTACT_M, _FRAMES)])
    grips_m = rng.uniform(-1, 1, (_FRAMES, 3)) * skill.grip_error_m
    poses = np.hstack([tips_m - grips_m, grips_m])
    detector = OffsetDetector(scene, rig._camera_to_body)
    translated, states, _ = Locator(translator)(photographs(rig, poses, translator))
    read_m = {
        name: np.array([detector.tip_m(rgb, pose[2], pose[5]) for rgb, pose in zip(pictures, poses, strict=True)])
        for name, pictures in (("translations", translated["rgb"]), ("plain renders", detector.render(poses)))
    } | {"locate": states[:, :2] + states[:, 3:5]}
    return {name: (1000 * np.linalg.norm(found_m - tips_m[:, :2], axis=1)).tolist() for name, found_m in read_m.items()}


def few_frames(scene: str, folder: Path, rig: int, policy: Path) -> dict[str, Any]:
    shutil.rmtree(folder, ignore_errors=True)
    real, translator = (folder / "real").absolute(), folder / "translator"
    run_command("record", "--scene", scene, "--camera", f"rig:{rig}", "--frames", 30, "--out", real)
    run_command("train-cyclegan", "--scene", scene, "--domains", real, "sim", "--out", translator)
    return run_command("evaluate", "--policy", policy, "--translator", translator, "--on", f"rig:{rig}")


def main(
    out: Path,
    /,
    scene: str = "insertion",
    rows: tuple[Row, ...] = ("absent", "offset", "disturbed", "randomized", "few-frames"),
    rigs: tuple[int, ...] = (10, 11, 12),
    disturbances: tuple[str, ...] = ("all", *KINDS),
    randomized_steps: int | None = None,
) -> None:
    """
    :param rigs: disturbances use the first. Few frames use the second, behind the first one's policy.
    :param randomized_steps: as many as take the time of the translator and its policy together. By default 1.8 times
        the policy's.
    """
    cell, policy = load_scene(scene), out / f"demo-{rigs[0]}/policy"
    translators = {rig: out / f"demo-{rig}/translator" for rig in rigs}
    if "absent" in rows:
        counts = [kept(out / f"null-{rig}.json", partial(nulls, cell, rig, translators[rig])) for rig in rigs]
        for name in counts[0]:
            print(f"Null with the object {name}: {[one[name] for one in counts]} of {_FRAMES} each", flush=True)
    if "offset" in rows and cell.insertion:
        measure = partial(offset_errors, cell, cell.insertion)
        errors = [kept(out / f"offset-{rig}.json", partial(measure, rig, translators[rig])) for rig in rigs]
        for name in errors[0]:
            errors_mm = np.array([one[name] for one in errors])
            print(f"Offset by {name}: median {np.median(errors_mm):.3f} mm; {np.median(errors_mm, 1).round(3)} by rig")

    controllers = {"Translator": (policy, translators[rigs[0]])} if "disturbed" in rows else {}
    if "randomized" in rows:
        steps, alone = randomized_steps or round(1.8 * cell.policy_steps), out / "photographed-policy"
        flags = "--scene", scene, "--tasks", 2, "4:9", "--steps", steps, "--out", alone, "--resume"
        run = kept(alone.with_suffix(".json"), partial(run_command, "train-policy", *flags, variant="photographed"))
        print(f"Randomization alone trained for {run['seconds']:.0f} s, {run['cpu_seconds']:.0f} CPU s", flush=True)
        controllers["Randomization alone"] = alone, Path("none")
    for kind in disturbances:
        for name, (actor, translator) in controllers.items():
            models, cell_flags = ("--policy", actor, "--translator", translator), ("--on", f"rig:{rigs[0]}")
            evaluate = partial(run_command, "evaluate", *models, *cell_flags, "--disturb", kind)
            result = kept(out / f"{name}-{kind}.json", evaluate)
            print(f"{name}, {kind}: {summarise(result).splitlines()[0]}, {result['stop_reasons']}", flush=True)
    if "few-frames" in rows:
        result = kept(out / "few-frames.json", partial(few_frames, scene, out / "few-frames", rigs[1], policy))
        print(f"From 30 frames of rig {rigs[1]}: {summarise(result).splitlines()[0]}")


if __name__ == "__main__":
    tyro.cli(main, description=__doc__)
