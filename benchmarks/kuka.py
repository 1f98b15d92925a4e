"""The translator on real photos: train on one fold of kuka-cube with no label, and locate the box in the other.

Run it again with the same OUT to go on after a stop.
"""

import math
from functools import partial
from pathlib import Path
from typing import Any, Literal

import numpy as np
import tyro
from commands import kept, run_command
from kuka_folds import fitted_scene, folds, label_m, shuffled_copy
from variants import LOSSES

Row = Literal["ours", "no-real-frame", "losses", "reference"]
_NULL_M = 0.45
_SHORT_STEPS = 600


def train_and_locate(photos: Path, out: Path, name: str, fold: int, *flags: object, variant: str | None) -> Any:
    """`errors_m` holds the sideways error on each photo of the other fold, and None for a null."""
    scene, translator, (own, other) = out / f"scene-{fold}/scene.toml", out / name, folds(photos)[:: 1 - 2 * fold]
    if not scene.with_name("fitted").exists():
        fitted_scene(own, scene.parent).with_name("fitted").touch()
    shuffled_copy(own, training := out / f"photos-{fold}")
    names = shuffled_copy(other, testing := out / f"photos-{1 - fold}")
    domains = "--domains", training.absolute(), "sim"
    run = run_command(
        "train-cyclegan", "--scene", scene, *domains, "--out", translator, "--resume", *flags, variant=variant
    )
    positions_m = run_command("locate", testing, "--translator", translator, variant=variant)["positions_m"]
    errors_m = {
        path.stem: positions_m[file] and math.dist(positions_m[file][:2], label_m(path)[:2])
        for file, path in names.items()
    }
    return run | {"errors_m": errors_m}


def report(title: str, runs: list[dict[str, Any]]) -> None:
    found_m = {name: error_m for run in runs for name, error_m in run["errors_m"].items()}
    errors_m = {name: _NULL_M if error_m is None else error_m for name, error_m in found_m.items()}
    worst, nulls = max(errors_m, key=errors_m.__getitem__), list(found_m.values()).count(None)
    mean_m = np.mean(list(errors_m.values()))
    print(
        f"{title}: mean {100 * mean_m:.2f} cm, worst {100 * errors_m[worst]:.1f} cm ({worst}), "
        f"{nulls} null of {len(errors_m)}. Training: {runs[0]['steps']} steps, at most "
        f"{max(run['seconds'] for run in runs):.0f} s, {max(run['cpu_seconds'] for run in runs):.0f} CPU s",
        flush=True,
    )


def main(
    photos: Path,
    out: Path,
    /,
    rows: tuple[Row, ...] = ("ours", "no-real-frame", "losses", "reference"),
    seeds: tuple[int, ...] = (0, 1, 2),
    no_real_frame_steps: int = 3600,
    reference_steps: int = 2400,
) -> None:
    """
    :param photos: the folder of the 31 real photos.
    :param no_real_frame_steps: enough to take at least the default training's time.
    :param reference_steps: as many as take about 100 minutes on one core.
    """
    out.mkdir(parents=True, exist_ok=True)

    def run(name: str, fold: int, *flags: object, variant: str | None = None) -> dict[str, Any]:
        measure = partial(train_and_locate, photos, out, f"{name}-fold-{fold}", fold, *flags, variant=variant)
        return kept(out / f"{name}-fold-{fold}.json", measure)

    for seed in seeds if "ours" in rows else ():
        report(f"Seed {seed}", [run(f"seed-{seed}", fold, "--seed", seed) for fold in (0, 1)])
    if "no-real-frame" in rows:
        pairs_alone = partial(run, "no-real-frame", variant="no-real-frame")
        report("Simulator pairs alone", [pairs_alone(fold, "--steps", no_real_frame_steps) for fold in (0, 1)])
    for variant in (None, *(f"no-{loss}" for loss in LOSSES)) if "losses" in rows else ():
        report(f"Short, {variant or 'whole'}", [run(f"short-{variant}", 1, "--steps", _SHORT_STEPS, variant=variant)])
    if "reference" in rows:
        report("Reference", [run("reference", 1, "--preset", "reference", "--steps", reference_steps)])


if __name__ == "__main__":
    tyro.cli(main, description=__doc__)
