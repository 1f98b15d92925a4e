"""Copies the two models of a finished demo into the package, without their logs."""

import shutil
from pathlib import Path

import tyro

from real2sim.api.wiring import EXAMPLES
from real2sim.core.runs import MODEL_FILE
from real2sim.models.checkpoint import WEIGHTS_FILE, PolicySpec, read_spec


def main(demo: Path, /) -> None:
    spec, _ = read_spec(demo / "policy", PolicySpec)
    for kind in ("policy", "translator"):
        (folder := EXAMPLES / spec.scene.name / kind).mkdir(parents=True, exist_ok=True)
        for name in (WEIGHTS_FILE, MODEL_FILE):
            shutil.copyfile(demo / kind / name, folder / name)


if __name__ == "__main__":
    tyro.cli(main, description=__doc__)
