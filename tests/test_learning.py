"""Short trainings that must already show learning. The full-length figures are in benchmarks/."""

from pathlib import Path

import cv2
import numpy as np
import torch
from PIL import Image

import real2sim
from real2sim.adapt.cyclegan import CycleGan
from real2sim.evaluation.locator import Locator
from real2sim.frames.source import open_frames
from real2sim.models.pipeline import Pipeline
from real2sim.models.translator import Translator
from real2sim.rig.cell import Rig
from real2sim.rig.disturbance import ABSENT
from real2sim.rl import ppo
from real2sim.rl.policy import AsymmetricPolicy
from real2sim.rl.vec_env import TaskMixEnv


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


def test_the_translator_learns_the_plain_look_and_the_target_from_unlabelled_frames(scene, rig_frames):
    tips_m, frames, plain = rig_frames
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

    found_m = np.array(Locator(translator).positions_m({"rgb": frames}))
    assert np.median(np.linalg.norm((found_m + tips_m[45:])[:, :2], axis=1)) < 0.001

    empty = Rig(scene, 2, disturb=ABSENT)
    empty.reset()
    others = [empty.read().rgb, np.zeros_like(frames[0]), np.full_like(frames[0], 180)]
    assert translator.generators.look({"rgb": np.array([*frames, *others])})[1].tolist() == [True] * 15 + [False] * 3

    # A frame's translation is the same alone, and a frame of any size keeps its size.
    assert np.abs(translator.translate({"rgb": frames[:1]}, "sim")["rgb"][0].astype(int) - to_sim[0]).max() <= 1
    assert translator.translate({"rgb": frames[:1, :101, :67].copy()}, "sim")["rgb"].shape == (1, 101, 67, 3)
    # No checkerboard: on the flat table, each place in a 4x4 patch has the same mean colour.
    table = to_sim[:, -8:].reshape(15, 2, 4, 32, 4, 3).astype(float) - plain[:, -8:].reshape(15, 2, 4, 32, 4, 3)
    assert np.ptp(np.median(table, axis=(0, 1, 3)), axis=(0, 1)).max() <= 3


def test_the_best_weights_are_saved_and_not_the_last(monkeypatch, noise_folder):
    errors, weights = iter([3, 2, 1, 4, 5, 6]), []

    def error(gan, _):
        weights.append(gan.generators.real_to_sim.head.weight.detach().clone())
        return torch.tensor(float(next(errors)))

    monkeypatch.setattr(CycleGan, "_error", error)
    real2sim.train_cyclegan(domains=(noise_folder("a"), noise_folder("b")), size=(48, 48), steps=10, out=Path("t"))
    saved = Translator.load("t").generators.real_to_sim.head.weight
    assert [torch.equal(saved, one) for one in weights] == [False, False, True, False, False, False]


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
