"""The experiments of Kasbo's thesis, on grasping: RGB against RGB-D, in sim and on the rig, episode by episode.

Give it an OUT of its own. Each result is kept there, and the tables show them all. Run it again to go on after a stop.
The rows train and sim need no rig. The row rig needs only OUT/policies, and plots only the JSON files.
"""

from functools import partial
from pathlib import Path
from typing import Literal

import tyro
from kasbo_episodes import episodes_in_sim, episodes_on_rig
from kasbo_tables import print_tables
from paper_runs import Measurement, policy_folder, require_known, rig_translator, take_side_by_side, training

from real2sim.core.launch import DeviceName
from real2sim.core.skill import Objects

Row = Literal["train", "sim", "rig", "plots"]
# Scene and tasks. The thesis trains on its randomization alone, which is task 4, and has no translator.
_POLICIES = {
    "rgbd-task-4": ("grasp", "4"),
    "rgb-task-4": ("grasp-rgb", "4"),
    "rgbd-mix": ("grasp", "mix"),
    "rgb-mix": ("grasp-rgb", "mix"),
}
_OBJECTS: dict[str, Objects] = {"": "task", "-unseen": "unseen"}
_SCORINGS = {
    policy + way + ending: (policy, way, objects)
    for policy, (_, tasks) in _POLICIES.items()
    for way in (("", "-raw") if tasks == "mix" else ("-raw",))
    for ending, objects in _OBJECTS.items()
}


def main(
    out: Path,
    /,
    rows: tuple[Row, ...] = ("train", "sim", "rig", "plots"),
    translator: Path | None = None,
    rgb_translator: Path | None = None,
    policies: tuple[str, ...] = tuple(_POLICIES),
    seeds: tuple[int, ...] = (0,),
    steps: int | None = None,
    sim_episodes: int = 500,
    scorings: tuple[str, ...] = tuple(_SCORINGS),
    episodes: int = 50,
    jobs: int = 2,
    device: DeviceName = "auto",
) -> None:
    """
    :param translator: of rig 10, for the scene grasp. If one is needed and not given, it is recorded and trained.
    :param rgb_translator: the same for grasp-rgb.
    :param policies: which to train, and to score in sim.
    :param seeds: of the trainings. The rig gets the first one's policies.
    :param steps: by default each scene's own.
    :param sim_episodes: in task 4, for each policy and seed, with the cube and again with the unseen shapes.
    :param scorings: on the rig. With -raw there is no translator, and with -unseen the shapes are new to the policy.
    :param episodes: of each scoring on the rig.
    :param jobs: trainings or scorings that run side by side, each on one thread.
    """
    require_known("--policies", policies, _POLICIES)
    require_known("--scorings", scorings, _SCORINGS)
    out.mkdir(parents=True, exist_ok=True)

    def translator_for(scene: str) -> Path:
        return (translator if scene == "grasp" else rgb_translator) or rig_translator(scene, out, device)

    def in_sim(policy: str, seed: int) -> list[Measurement]:
        (scene, tasks), chain = _POLICIES[policy], []
        if "train" in rows:
            model = translator_for(scene) if tasks == "mix" else None
            chain.append(training(out, policy, seed, scene=scene, tasks=(tasks,), translator=model, steps=steps))
        for ending, objects in _OBJECTS.items() if "sim" in rows else ():
            labels = {"name": policy + ending, "policy": policy, "seed": seed, "objects": objects, "on": "sim"}
            score = partial(episodes_in_sim, policy_folder(out, policy, seed), objects, sim_episodes, seed)
            chain.append(Measurement(out / f"sim-{policy}{ending}-{seed}.json", labels, score))
        return chain

    def on_rig(name: str) -> list[Measurement]:
        policy, way, objects = _SCORINGS[name]
        model = None if way == "-raw" else translator_for(_POLICIES[policy][0])
        labels = {"name": name, "policy": policy, "seed": seeds[0], "objects": objects, "on": "rig"}
        score = partial(episodes_on_rig, policy_folder(out, policy, seeds[0]), model, objects, episodes)
        return [Measurement(out / f"rig-{name}.json", labels, score)]

    take_side_by_side([in_sim(policy, seed) for seed in seeds for policy in policies], jobs, device)
    if "rig" in rows:
        take_side_by_side([on_rig(name) for name in scorings], jobs, device)
    print_tables(out)
    if "plots" in rows:
        from kasbo_plots import write_plots

        write_plots(out)


if __name__ == "__main__":
    tyro.cli(main, description=__doc__)
