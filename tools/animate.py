"""Writes the README's animation: an episode of each example on the rig, as `infer --save` draws it."""

from itertools import zip_longest
from pathlib import Path

import cv2
import numpy as np
import tyro
from PIL import Image

from real2sim.api.wiring import EXAMPLES
from real2sim.deploy.loop import Step, run_episode
from real2sim.deploy.sinks import draw_step
from real2sim.models.pipeline import Pipeline
from real2sim.rig.cell import Rig

_WIDTH_PX, _STEP_MS, _LAST_MS = 380, 200, 1200


def episode(scene: str) -> list[np.ndarray]:
    pipeline, steps = Pipeline(EXAMPLES / scene / "policy", EXAMPLES / scene / "translator"), list[Step]()
    rig = Rig(pipeline.scene, 0, episode_seed=1)
    run_episode(pipeline.scene, rig, rig, pipeline, sinks=[steps.append])
    pictures = [draw_step(pipeline.scene, step) for step in steps]
    scale = _WIDTH_PX / pictures[0].shape[1]
    return [cv2.resize(picture, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA) for picture in pictures]


def main(out: Path, /) -> None:
    inserting, grasping = episode("insertion"), episode("grasp")
    gap, shorter = np.full((len(inserting[0]), 8, 3), 255, np.uint8), min(inserting, grasping, key=len)
    pairs = zip_longest(inserting, grasping, fillvalue=shorter[-1])
    first, *rest = (Image.fromarray(np.hstack([left, gap, right])).quantize(64) for left, right in pairs)
    out.parent.mkdir(parents=True, exist_ok=True)
    first.save(out, save_all=True, append_images=rest, duration=[_STEP_MS] * len(rest) + [_LAST_MS], loop=0)


if __name__ == "__main__":
    tyro.cli(main, description=__doc__)
