from pathlib import Path

import gymnasium
import numpy as np
import pytest
import torch
from gymnasium import spaces
from gymnasium.utils.env_checker import check_env
from stable_baselines3 import PPO
from stable_baselines3.common.vec_env import DummyVecEnv
from test_export import RUN

from real2sim import InputError, TranslateObservation, Translator, VecTranslateObservation
from real2sim.core.camera import ImageFormat
from real2sim.models.checkpoint import TranslatorSpec, save_model
from real2sim.models.generators import Generators
from real2sim.models.preparation import Preparation

RGB, RGBD = ImageFormat(width=64, height=48), ImageFormat(width=64, height=48, depth_range_m=(0.5, 1.5))
SHIFT = {"sim": np.array([32, 0, -16]), "real": np.array([0, 64, 0])}
STATE = spaces.Box(-1, 1, (3,))


def shifting(image=RGB):
    """The folder of a translator that adds SHIFT to every colour and keeps depth, so that its answer is known."""
    generators = Generators("small", image, anchored=False)
    for generator, to in ((generators.real_to_sim, "sim"), (generators.sim_to_real, "real")):
        generator.start_by_adding(torch.tensor([*SHIFT[to] / 128, 0][: image.channels]))
    spec = TranslatorSpec(preset="small", scene=None, preparation=Preparation(image=image), frames_sha256="", **RUN)
    Path("t").mkdir()
    save_model(Path("t"), spec, generators)
    return "t"


def colours(*shape):
    return spaces.Box(0, 255, shape, np.uint8)


def shifted(rgb, to):
    return np.clip(rgb + SHIFT[to], 0, 255)


class Noise(gymnasium.Env):
    """Observes samples of a space, and keeps them."""

    def __init__(self, space, length=3):
        self.observation_space, self.action_space, self.length, self.shown = space, spaces.Discrete(2), length, []

    def observe(self):
        self.observation_space.seed(int(self.np_random.integers(2**31)))
        self.shown.append(self.observation_space.sample())
        return self.shown[-1]

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.steps = 0
        return self.observe(), {}

    def step(self, action):
        self.steps += 1
        return self.observe(), float(action), False, self.steps == self.length, {}


@pytest.mark.parametrize("to", ["sim", "real"])
@pytest.mark.parametrize("channels_first", [False, True])
def test_a_wider_image_is_cropped_and_translated_in_its_own_layout(to, channels_first):
    inner = Noise(colours(3, 48, 100) if channels_first else colours(48, 100, 3))
    env = TranslateObservation(inner, shifting(), to=to)
    for observation, shown in zip((env.reset(seed=0)[0], env.step(0)[0]), inner.shown, strict=True):
        assert observation in env.observation_space
        ours, theirs = (np.moveaxis(image, 0, 2) if channels_first else image for image in (observation, shown))
        np.testing.assert_array_equal(ours, shifted(theirs[:, 18:82], to))


def test_only_the_chosen_images_of_a_dict_change():
    inner = Noise(spaces.Dict(wrist=colours(48, 64, 3), side=colours(48, 64, 3), state=STATE))
    translator = Translator.load(shifting())
    for keys, changed in ((None, {"wrist", "side"}), (["side"], {"side"})):
        observation, _ = TranslateObservation(inner, translator, to="sim", keys=keys).reset()
        for key, shown in inner.shown[-1].items():
            np.testing.assert_array_equal(observation[key], shifted(shown, "sim") if key in changed else shown)


def test_an_upside_down_view_is_taken():
    inner = Noise(colours(48, 64, 3))
    flipped = gymnasium.wrappers.TransformObservation(inner, lambda rgb: rgb[::-1], None)
    observation, _ = TranslateObservation(flipped, shifting(), to="real").reset()
    np.testing.assert_array_equal(observation, shifted(inner.shown[0][::-1], "real"))


@pytest.mark.parametrize("shape", [(48, 64), (48, 64, 1), (1, 48, 64)])
def test_depth_stays_in_metres_and_in_its_own_layout(shape):
    inner = Noise(spaces.Dict(rgb=colours(48, 64, 3), range=spaces.Box(0.6, 2, shape, np.float64)))
    env = TranslateObservation(inner, shifting(RGBD), to="sim", depth_key="range")
    observation, _ = env.reset(seed=0)
    assert observation in env.observation_space
    np.testing.assert_allclose(observation["range"], np.minimum(inner.shown[0]["range"], 1.5), atol=1e-6)
    np.testing.assert_array_equal(observation["rgb"], shifted(inner.shown[0]["rgb"], "sim"))


@pytest.mark.filterwarnings("ignore:.*is different from the unwrapped version")
@pytest.mark.parametrize("space", [colours(84, 84, 3), spaces.Dict(rgb=colours(3, 30, 200), state=STATE)])
def test_gymnasiums_checker_passes_and_the_spec_makes_it_again(space):
    spec = gymnasium.envs.registration.EnvSpec("Noise-v0", Noise, kwargs={"space": space})
    env = TranslateObservation(gymnasium.make(spec), shifting(), to="real")
    check_env(env)
    np.testing.assert_equal(gymnasium.make(env.spec).reset(seed=1)[0], env.reset(seed=1)[0])


@pytest.mark.parametrize("is_dict", [False, True])
def test_a_vec_env_is_translated_in_one_batch_with_its_terminal_observations(is_dict):
    space = spaces.Dict(rgb=colours(48, 64, 3), state=STATE) if is_dict else colours(48, 64, 3)
    inner, translator, batches = [Noise(space, length) for length in (5, 1, 5)], Translator.load(shifting()), []
    translator.generators.real_to_sim.register_forward_hook(lambda _, __, output: batches.append(len(output)))
    venv = VecTranslateObservation(DummyVecEnv([lambda env=env: env for env in inner]), translator, to="sim")

    def expected(*shown):
        if not is_dict:
            return shifted(np.squeeze(shown), "sim")
        stacked = {key: np.squeeze([each[key] for each in shown]) for key in space}
        return stacked | {"rgb": shifted(stacked["rgb"], "sim")}

    np.testing.assert_equal(venv.reset(), expected(*(env.shown[0] for env in inner)))
    batch, rewards, dones, infos = venv.step(np.array([1, 0, 1]))
    np.testing.assert_equal(batch, expected(*(env.shown[-1] for env in inner)))
    np.testing.assert_equal(infos[1]["terminal_observation"], expected(inner[1].shown[1]))
    assert (rewards.tolist(), dones.tolist(), batches) == ([1, 0, 1], [False, True, False], [3, 4])


@pytest.mark.parametrize("batched", [False, True])
def test_stock_ppo_learns_through_it(batched):
    space = spaces.Dict(rgb=colours(3, 60, 80), state=STATE) if batched else colours(60, 80, 3)
    if batched:
        env = VecTranslateObservation(DummyVecEnv([lambda: Noise(space)] * 2), shifting(), to="real")
    else:
        env = TranslateObservation(Noise(space), shifting(), to="real")
    model = PPO("MultiInputPolicy" if batched else "CnnPolicy", env, n_steps=32, batch_size=16, gamma=0, seed=0)
    model.learn(64)
    observation, _ = model.policy.obs_to_tensor(env.observation_space.sample())
    assert model.policy.get_distribution(observation).distribution.probs[0, 1] > 0.55  # Action 1 is rewarded.


@pytest.mark.parametrize(
    ("image", "space", "options", "message"),
    [
        (RGB, STATE, {}, "Found no RGB image"),
        (RGB, spaces.Box(0, 1, (48, 64, 3)), {}, "uint8"),
        (RGB, colours(4, 48, 64, 3), {}, "stacks frames"),
        (RGB, spaces.Dict(rgb=colours(48, 64, 3)), {"keys": ["wrist"]}, "wrist"),
        (RGB, colours(48, 64, 3), {"to": "simulation"}, "'sim' or to 'real'"),
        (RGBD, colours(48, 64, 3), {}, "depth_key="),
        (RGBD, spaces.Dict(rgb=colours(48, 64, 3), depth_m=spaces.Box(600, 900, (48, 64))), {}, "depth scale"),
    ],
)
def test_what_cannot_be_translated_is_named(image, space, options, message):
    with pytest.raises(InputError, match=message):
        TranslateObservation(Noise(space), shifting(image), **{"to": "sim"} | options).reset()
