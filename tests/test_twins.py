"""Fitting simulator states to unlabelled frames, and the training pairs that are made from them."""

from pathlib import Path

import cv2
import numpy as np
import pytest

from real2sim.core.scene import Part
from real2sim.frames.source import open_frames
from real2sim.models.preparation import Preparation
from real2sim.rig.cell import Rig
from real2sim.rig.disturbance import ABSENT
from real2sim.sim import fitting
from real2sim.sim.fitting import Fitter
from real2sim.sim.likeness import backdrop_of
from real2sim.sim.pairs import ScenePairs, TwinPairs
from real2sim.sim.scenes import load_scene
from real2sim.sim.stage import MOUNT, Stage
from real2sim.sim.twins import find_twins

KUKA = Path(__file__).parent.parent / "examples" / "kuka_cube" / "scene.toml"


def true_mount(scene, rig):
    error = np.linalg.inv(scene.camera.camera_to_body()) @ rig._camera_to_body
    return np.append(cv2.Rodrigues(error[:3, :3])[0], error[:3, 3])


def test_twins_are_found_to_a_pixel_from_a_rough_guess(scene, rig_frames):
    tips_m, frames, plain = rig_frames
    shifts_px = np.random.default_rng(0).integers(-3, 4, (len(plain), 2))
    rough = np.array(
        [cv2.GaussianBlur(np.roll(rgb, shift, (0, 1)), (0, 0), 2) for rgb, shift in zip(plain, shifts_px, strict=True)]
    )
    states, trusted, _ = find_twins(Stage(scene), {"rgb": frames}, {"rgb": rough})
    errors_m = np.linalg.norm((states[:, :3] + states[:, 3:6] - tips_m)[:, :2], axis=1)
    assert np.median(errors_m) < scene.view_width_m / scene.image.width
    assert trusted.mean() > 0.9


@pytest.mark.parametrize("off_px", [(2, 0), (0, 2), (0, -2)])
def test_twins_leave_a_peg_that_every_rough_guess_misplaces(scene, rig_frames, off_px):
    tips_m, frames, _ = rig_frames
    stage = Stage(scene)
    guesses = np.hstack([tips_m, np.tile([*np.multiply(off_px, stage.pixel_m), 0], (60, 1)), np.zeros((60, 6))])
    states = find_twins(stage, {"rgb": frames}, stage.images(stage.draw(stage.views(guesses)))).states
    assert np.linalg.norm(np.median(states[:, :3] + states[:, 3:6] - tips_m, axis=0)[:2]) < 0.7 * stage.pixel_m


def test_twins_find_the_gripper_and_the_cube_despite_a_false_cube_and_distrust_a_frame_without_one(grasp):
    rig, empty, stage = Rig(grasp, 0), Rig(grasp, 0, disturb=ABSENT), Stage(grasp)
    states, frames = stage.likely_states(np.random.default_rng(0), 16, true_mount(grasp, rig)), []
    empty.reset()
    for cell, state in zip([empty] + [rig] * 15, states, strict=True):
        cell.world.pose(state[None, :-6])
        frames.append(cell.read())
    rough = stage.images(stage.draw(stage.views(states)))
    rough["rgb"][:, 72:80, 84:92] = 200, 30, 20
    found, trusted, _ = find_twins(stage, Preparation.for_scene(grasp).batch(frames), rough)
    errors_px = np.linalg.norm(stage.landmarks(found)[1] - stage.landmarks(states)[1], axis=2)
    assert (np.median(errors_px[1:], axis=0) < 1).all()
    assert not trusted[0]
    assert trusted.sum() >= 13


def test_twins_find_the_white_box_in_real_photos_though_a_quarter_of_the_guesses_are_wild(real_data):
    scene, files = load_scene(KUKA), open_frames(real_data / "kuka-cube" / "real")
    stage, real = Stage(scene), Preparation.for_scene(scene).batch(files)
    cells = np.array([Path(clip.path).stem.split("-") for clip in files.clips], int)
    labels_m, rng = [-0.5, 0.61] - 0.15 * cells, np.random.default_rng(0)
    guesses, is_near = stage.likely_states(rng, 31, np.zeros(6)), np.arange(31) % 4 > 0
    guesses[is_near, 3:5] = rng.normal(labels_m, 0.015)[is_near]
    states, trusted, _ = find_twins(stage, real, stage.images(stage.draw(stage.views(guesses))))
    errors_m = np.linalg.norm(states[:, 3:5] - labels_m, axis=1)
    assert np.median(errors_m) < 0.015
    assert np.median(errors_m[~is_near]) < 0.04  # The box is 0.08 wide.
    assert trusted.sum() >= 27


@pytest.mark.parametrize("name", ["insertion", "grasp"])
def test_a_fit_returns_to_the_state_that_a_render_was_made_from(name):
    stage, rng = Stage(load_scene(name)), np.random.default_rng(1)
    states = stage.likely_states(rng, 24, np.zeros(6))
    start, images = states.copy(), stage.images(stage.draw(stage.views(states)))
    start[:, :3] += rng.normal(0, 1.5 * stage.pixel_m, (24, 3))
    found = Fitter(stage).refine(Fitter(stage).refine(start, images, 2)[0], images, 1)[0]
    assert np.median(np.abs(stage.landmarks(found)[1] - stage.landmarks(states)[1])) < 0.15
    np.testing.assert_array_equal(found[:, MOUNT], 0)


def test_a_fit_is_the_same_on_any_number_of_threads(grasp, monkeypatch):
    stage, fits = Stage(grasp), []
    states = stage.likely_states(np.random.default_rng(2), 30, np.zeros(6))
    images = stage.images(stage.draw(stage.views(states)))
    states[:, :3] += stage.pixel_m
    for threads in (1, 3):
        monkeypatch.setattr(fitting, "THREADS", threads)
        fits.append(Fitter(stage).refine(states, images, 1, 2, mount=True)[0])
    np.testing.assert_array_equal(*fits)


def test_a_backdrop_ignores_what_covers_it_even_in_most_frames():
    rng = np.random.default_rng(0)
    backdrop, covered = rng.integers(256, size=(8, 8, 3), dtype=np.uint8), rng.random((21, 8, 8)) < 0.6
    frames = np.where(covered[..., None], np.uint8(255), backdrop)
    np.testing.assert_array_equal(backdrop_of(frames, covered), backdrop)


@pytest.mark.parametrize("name", ["insertion", "grasp"])
def test_every_kind_of_pair_agrees_with_its_masks_and_some_have_no_target(name):
    stage, rng = Stage(load_scene(name)), np.random.default_rng(0)
    states = stage.likely_states(rng, 20, np.zeros(6))
    real = stage.images(drawing := stage.draw(stage.views(states)))
    pairs = TwinPairs(stage, real, states)
    calm = pairs.twins(20, rng)
    np.testing.assert_array_equal(calm.source["rgb"], calm.plain["rgb"])  # Both are shifted alike.
    colours, is_target = drawing.rgb @ [65536, 256, 1], drawing.parts == Part.TARGET
    only_target = np.setdiff1d(colours[is_target], colours[~is_target])
    for batch in (
        ScenePairs(stage, real).randomized(80, rng),
        pairs.twins(80, rng, disturbed=True),
        pairs.repainted(80, rng),
    ):
        shown = np.isin(batch.plain["rgb"] @ [65536, 256, 1], only_target)
        assert batch.masks[..., 0][shown].mean() > 0.99
        assert 0.7 < batch.masks[..., 0].any(axis=(1, 2)).mean() < 1
