"""The papers' future work: a moved camera, force, memory, a second camera, and other encoders.

Give it an OUT of its own. Each result is kept there, and the table shows them all. Run it again to go on after a stop.
"""

import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, Literal, NamedTuple

import numpy as np
import tomlkit
import tyro
from paper_runs import (
    RIG,
    Measurement,
    Result,
    policy_folder,
    read_results,
    require_known,
    rig_translator,
    take_side_by_side,
)
from paper_tables import print_table, rate

import real2sim
from real2sim.core.launch import DeviceName
from real2sim.sim import scenes

Row = Literal["translators", "train", "sim", "rig"]
_BUILT_IN = Path(scenes.__file__).parent


# Task 4's looks and so loose a camera are more than the network can learn at once.
_LOOSE = {"tasks": ("4:0.3", "6:0.6", "7:0.1"), "environments": 512, "minibatch": 256}


class Trial(NamedTuple):
    scene: str
    translators: tuple[str, ...]  # The scene of each camera's. With none, it trains on task 4 alone.
    disturb: str | None = None
    encoder: str = "default"
    flags: tuple[tuple[str, Any], ...] = ()  # Of train-policy.


TRIALS = {
    "moved-camera": Trial("insertion-loose", ("insertion-loose",), "mount", flags=tuple(_LOOSE.items())),
    "moved-camera-default": Trial("insertion", ("insertion",), "mount"),
    "memory": Trial("memory", ("insertion",), "blocked"),
    "memory-default": Trial("insertion", ("insertion",), "blocked"),
    "tight": Trial("tight", ("tight",)),
    "tight-force": Trial("tight-force", ("tight",)),
    "tight-stereo": Trial("tight-stereo", ("tight", "tight-behind")),
    **{f"encoder-{name}": Trial("grasp", (), None, name) for name in ("default", "deeper", "point-map")},
}


def write_scenes(folder: Path) -> dict[str, str]:
    """Copies of the insertion scene, by name. In the tight ones a 10.8 mm bolt goes into the 11 mm hole."""
    model = (_BUILT_IN / "gearbox.xml").read_text()
    (folder / "gearbox.xml").write_text(model)
    (folder / "tight.xml").write_text(model.replace('size="0.005 0.0275"', 'size="0.0054 0.0275"'))
    usual: Any = tomlkit.parse((_BUILT_IN / "insertion.toml").read_text()).unwrap() | {"policy_steps": 320_000}
    tight, opposite = usual | {"mjcf": "tight.xml"}, np.array([1, -1, 1])
    behind = {key: (opposite * usual["camera"][key]).tolist() for key in ("position_m", "look_at_m")}
    values = {
        "memory": usual | {"memory_steps": 5},
        "tight": tight,
        "tight-force": tight | {"insertion": usual["insertion"] | {"yields": True}},
        "tight-behind": tight | {"camera": usual["camera"] | behind},
        "tight-stereo": tight | {"second_camera": "tight-behind.toml"},
    }
    for name, scene in values.items():
        (folder / f"{name}.toml").write_text(tomlkit.dumps(scene))
    return {name: str(folder / f"{name}.toml") for name in values}


def with_encoder(name: str, measure: Callable[..., Result], device: DeviceName) -> Result:
    from future_encoders import encoder

    started_s = time.process_time()
    with encoder(name, scenes.load_scene("grasp")):
        return measure(device=device) | {"cpu_seconds": time.process_time() - started_s}


def on_rig(policy: Path, translator: Path | None, disturb: str | None, episodes: int, device: DeviceName) -> Result:
    """As `evaluate`, and for insertion with each episode's true peak force."""
    from real2sim.deploy.loop import Step
    from real2sim.evaluation.in_loop import score_episodes
    from real2sim.rig.cell import Rig

    pipeline = real2sim.Pipeline(policy, translator, device)
    rig, peaks_n = Rig(pipeline.scene, RIG, 1, disturb), list[float]()

    def note_force(step: Step) -> None:
        earlier_n = peaks_n.pop() if step.index else 0
        peaks_n.append(max(earlier_n, float(rig.world.peak_force_n[0])))  # type: ignore[attr-defined]

    sinks = [note_force] if pipeline.scene.insertion else []
    return score_episodes(pipeline.scene, rig, pipeline, episodes, sinks) | {"peaks_n": peaks_n}


def print_results(out: Path) -> None:
    def rates(result: Result) -> list[str]:
        count = result["episodes"]
        return [rate(round(result[f"{kind}_rate"] * count), count) for kind in ("success", "clean")]

    trained = [
        [one["policy"], one["steps"], round(one["seconds"]), one["device"]] for one in read_results(out, "train")
    ]
    print_table(["Policy", "Steps", "Seconds", "Device"], trained)
    rows = [[one["name"], one["episodes"], *rates(one)] for one in read_results(out, "sim")]
    print_table(["In sim", "Episodes", "Success", "Clean"], rows)
    rows = []
    for one in read_results(out, "rig"):
        forces = f"{np.mean(one['peaks_n']):.2f}, {max(one['peaks_n']):.1f}" if one["peaks_n"] else ""
        rows.append([one["name"], one["episodes"], *rates(one), forces, one["stop_reasons"]])
    print_table([f"On rig {RIG}", "Episodes", "Success", "Clean", "Peak force: mean, largest, N", "Endings"], rows)


def main(
    out: Path,
    /,
    rows: tuple[Row, ...] = ("translators", "train", "sim", "rig"),
    trials: tuple[str, ...] = tuple(TRIALS),
    episodes: int = 50,
    jobs: int = 2,
    device: DeviceName = "auto",
) -> None:
    """
    :param episodes: of each scoring on the rig.
    :param jobs: trainings or scorings that run side by side, each on one thread.
    """
    require_known("--trials", trials, TRIALS)
    out.mkdir(parents=True, exist_ok=True)
    files, chains, scorings = write_scenes(out), {}, []
    for name in trials:
        trial = TRIALS[name]
        if "translators" in rows:
            for scene in trial.translators:
                rig_translator(files.get(scene, scene), out, device)
        translator = out / f"{trial.translators[0]}-models/translator" if trial.translators else None
        if (
            translator
            and trial.translators[1:]
            and not (link := translator.with_name("translator-second")).is_symlink()
        ):
            link.parent.mkdir(exist_ok=True)
            link.symlink_to(f"../{trial.translators[1]}-models/translator")
        policy = name if trial.scene == "grasp" else trial.scene
        folder, scene = policy_folder(out, policy, 0), files.get(trial.scene, trial.scene)
        recipe: dict[str, Any] = {"tasks": ("mix",) if translator else ("4",), **dict(trial.flags)}
        train = partial(real2sim.train_policy, scene=scene, translator=translator, out=folder, resume=True, **recipe)
        score = partial(real2sim.evaluate, policy=folder, translator=translator)
        checks = {"task 6": {"tasks": (6,)}} if translator else {"unseen shapes": {"objects": "unseen"}}
        chain = [Measurement(out / f"train-{policy}.json", {"policy": policy}, train)] * ("train" in rows)
        for index, (label, flags) in enumerate(({"task 4": {}} | checks).items() if "sim" in rows else ()):
            labels = {"name": f"{policy}, {label}"}
            chain.append(Measurement(out / f"sim-{policy}-{index}.json", labels, partial(score, **flags)))
        rig = partial(on_rig, folder, translator, trial.disturb, episodes)
        chain.append(Measurement(out / f"rig-{name}.json", {"name": name}, rig))
        *chains[policy], last = (
            replace(one, measure=partial(with_encoder, trial.encoder, one.measure)) for one in chain
        )
        scorings.append([last])
    take_side_by_side(list(chains.values()), jobs, device)
    if "rig" in rows:
        take_side_by_side(scorings, jobs, device)
    print_results(out)


if __name__ == "__main__":
    tyro.cli(main, description=__doc__)
