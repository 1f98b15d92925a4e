"""Frames a second of MuJoCo's own renderer, in RGB-D. Each function wants a process of its own."""

import os
from contextlib import closing
from itertools import cycle
from typing import Any

from speed_inputs import sized_scene
from speed_timing import rate

_MOST_STATES = 32


def choose_opengl(*, one_thread: bool) -> None:
    """Before MuJoCo is imported. With a process per core, Mesa's own threads would only be in the way."""
    os.environ.setdefault("MUJOCO_GL", "osmesa")
    if one_thread:
        os.environ["LP_NUM_THREADS"] = "0"


def _posed(scene: str, side_px: int, triangles: int | None, environments: int) -> tuple[Any, list[Any]]:
    """The model, and the data of the first of the states that our renderer draws."""
    from opengl_drawing import Poser, plain_model

    from real2sim.sim.grasp_drawing import OUT_OF_SIGHT_M
    from real2sim.sim.simulator import Simulator

    cell = sized_scene(scene, side_px, triangles)
    views, poser = Simulator(cell, [2] * environments, seed=0).views(), Poser(model := plain_model(cell))
    # OpenGL would work on the objects that wait their turn far below the table.
    model.geom_group[(views.body_to_world[:, model.geom_bodyid, 2, 3] < OUT_OF_SIGHT_M / 2).all(axis=0)] = 3
    return model, [poser.pose(poser.resting(), views, index) for index in range(min(environments, _MOST_STATES))]


def tuned(scene: str, side_px: int, triangles: int | None, environments: int, seconds: float) -> dict[str, float]:
    choose_opengl(one_thread=True)
    import numpy as np
    from opengl_drawing import TunedRenderer

    model, states = _posed(scene, side_px, triangles, environments)
    rgb, depth = np.empty((side_px, side_px, 3), np.uint8), np.empty((side_px, side_px), np.float32)
    with closing(TunedRenderer(model, side_px, side_px)) as renderer:
        turns = cycle(states)
        return {os.environ["MUJOCO_GL"]: rate(lambda: renderer.render(next(turns), rgb, depth), seconds)}


def stock(scene: str, side_px: int, triangles: int | None, environments: int, seconds: float) -> dict[str, float]:
    choose_opengl(one_thread=False)
    import mujoco

    model, states = _posed(scene, side_px, triangles, environments)
    with mujoco.Renderer(model, side_px, side_px) as renderer:
        turns = cycle(states)

        def draw() -> None:
            renderer.update_scene(next(turns), 0)
            renderer.render()
            renderer.enable_depth_rendering()
            renderer.render()
            renderer.disable_depth_rendering()

        return {os.environ["MUJOCO_GL"]: rate(draw, seconds)}
