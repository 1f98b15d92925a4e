"""Short trainings that must already show learning. The full-length figures are in benchmarks/."""

from pathlib import Path

import cv2
import numpy as np
import pytest
import torch
from PIL import Image

import real2sim
from real2sim.core.scene import Part
from real2sim.frames.source import open_frames
from real2sim.models.generators import from_patches
from real2sim.models.pipeline import Pipeline
from real2sim.models.tensors import encode
from real2sim.models.translator import Translator
from real2sim.rig.cell import Rig
from real2sim.rl import ppo
from real2sim.rl.policy import AsymmetricPolicy
from real2sim.rl.vec_env import TaskMixEnv
from real2sim.sim.simulator import Simulator
from real2sim.sim.twins import TwinFinder


def test_the_policy_learns_to_insert_and_reloads():
    real2sim.train_policy(tasks=("2",), steps=25_000, environments=32)
    assert real2sim.evaluate(tasks=(2,), episodes=200)["success_rate"] > 0.95


def test_ppo_learns_from_reward_alone(monkeypatch):
    monkeypatch.setitem(ppo._LOSS_WEIGHTS, "teacher", 0)
    monkeypatch.setitem(ppo._LOSS_WEIGHTS, "pose", 0)
    real2sim.train_policy(tasks=("2",), steps=40_000, environments=32, learning_rate=0.001)
    # Standing still inserts under 1%, and a blind search under 30%.
    assert real2sim.evaluate(tasks=(2,), episodes=200)["success_rate"] > 0.5


def test_the_actor_reads_the_image_and_the_critic_the_state(scene):
    env = TaskMixEnv(scene, {4: 1}, 4, privileged=True, seed=0)
    policy = AsymmetricPolicy(
        env.observation_space, env.action_space, scene=scene, network="small", pose_size=3, exploration=1
    )
    observation = policy.obs_to_tensor(env.reset())[0]
    torch.testing.assert_close(policy.look({"rgb": observation["rgb"]}).pose, policy.look(observation).pose)
    assert policy.predict_values({"state": observation["state"]}).std() > 0


@pytest.fixture(scope="module")
def rig_frames(scene):
    """Frames of one rig at known places, and the plain render of each through the rig's true camera."""
    rig, rng, simulator = Rig(scene, 2), np.random.default_rng(0), Simulator(scene, [2], seed=0)
    tips_m, frames, plain = scene.skill.likely_tips_m(rng, rng.uniform(0.002, 0.03, 60)), [], []
    for tip_m in tips_m:
        rig.world.place(np.array([0]), tip_m[None], rng)
        frames.append(rig.read().rgb)
        mount_error = np.linalg.inv(scene.camera.camera_to_body()) @ rig._camera_to_body
        pose = np.hstack([tip_m - rig.world.grip_error_m, rig.world.grip_error_m])
        plain.append(simulator.render(simulator.arrange(pose, mount_error[None]))["rgb"][0])
    return tips_m, np.array(frames), np.array(plain)


def test_twins_are_found_to_a_pixel_from_a_rough_guess(scene, rig_frames):
    tips_m, frames, plain = rig_frames
    shifts_px = np.random.default_rng(0).integers(-3, 4, (len(plain), 2))
    rough = np.array(
        [cv2.GaussianBlur(np.roll(rgb, shift, (0, 1)), (0, 0), 2) for rgb, shift in zip(plain, shifts_px, strict=True)]
    )
    states, _ = TwinFinder(scene).states({"rgb": frames}, {"rgb": rough})
    errors_m = np.linalg.norm((states[:, :3] + states[:, 3:6] - tips_m)[:, :2], axis=1)
    assert np.median(errors_m) < scene.view_width_m / scene.image.width


def test_the_translator_learns_the_plain_look_and_the_masks_from_unlabelled_frames(scene, rig_frames):
    _, frames, plain = rig_frames
    Path("frames").mkdir()
    for index, rgb in enumerate(frames[:45]):
        Image.fromarray(rgb).save(f"frames/{index}.png")
    translator = Translator.load(Path(real2sim.train_cyclegan(domains=("frames", "sim"), steps=600)["out"]))

    def distance(a, b):
        return np.abs(a.astype(int) - b).mean()

    frames, plain = frames[45:], plain[45:]
    to_sim, to_real = (
        translator.translate({"rgb": frames}, "sim")["rgb"],
        translator.translate({"rgb": plain}, "real")["rgb"],
    )
    # It must beat any one picture, and so cannot be painting the average scene.
    assert distance(to_sim, plain) < 0.6 * distance(np.median(plain, axis=0), plain)
    assert distance(to_real, frames) < 0.8 * distance(np.median(frames, axis=0), frames)

    simulator, parts = Simulator(scene, [4] * 32, seed=1), np.empty((32, 128, 128), np.int32)
    generator = translator.generators.real_to_sim
    features = generator.features(encode(simulator.render(parts=parts), scene.image))
    found = from_patches(generator.mask_logits(features), (128, 128)).numpy() > 0
    for channel, (part, least) in enumerate([(Part.TARGET, 0.4), (Part.HELD, 0.9)]):
        assert (found[:, channel] & (parts == part)).sum() / (found[:, channel] | (parts == part)).sum() > least


def test_two_folders_teach_colours_and_leave_shapes_in_place():
    rng = np.random.default_rng(0)
    for name, ground, spot in (("a", (150, 90, 40), (240, 230, 90)), ("b", (30, 70, 140), (120, 240, 240))):
        Path(name).mkdir()
        for index in range(40):
            rgb = cv2.circle(
                np.full((48, 48, 3), ground, np.uint8), rng.integers(10, 38, 2).tolist(), 7, spot, cv2.FILLED
            )
            Image.fromarray(rgb).save(f"{name}/{index}.png")
    real2sim.train_cyclegan(domains=("a", "b"), size=(48, 48), steps=600, out=Path("t"))
    real2sim.translate(Path("a"), translator=Path("t"), out=Path("out"))
    for before, after in zip(open_frames("a"), open_frames("out"), strict=True):
        spot, found = before.rgb[..., 1] > 160, after.rgb[..., 1] > 155
        assert (spot & found).sum() / (spot | found).sum() > 0.8
        np.testing.assert_allclose(np.median(after.rgb[~spot], axis=0), (30, 70, 140), atol=25)


def test_the_pipeline_sees_what_training_saw(tiny_demo):
    pipeline = Pipeline(tiny_demo[0] / "policy", tiny_demo[0] / "translator")
    frames = list(open_frames(tiny_demo[0] / "real"))
    batched = pipeline.actions(pipeline.translator.translate(pipeline.translator.spec.preparation.batch(frames), "sim"))
    np.testing.assert_allclose([pipeline(frame).action for frame in frames], batched, atol=1e-3)
