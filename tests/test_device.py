"""--device. Without a GPU, its path runs on a stand-in with real values and on torch's fake tensors."""

from contextlib import nullcontext
from pathlib import Path

import numpy as np
import pytest
import torch
from pretend_gpu import CPU, GPU, pretend_gpu
from test_export import picture, random_models
from test_training import stop_after, weights
from torch._subclasses import FakeTensorMode

import real2sim
from real2sim.adapt.critics import make_critic
from real2sim.core.devices import Frame
from real2sim.core.errors import InputError
from real2sim.frames.source import open_frames
from real2sim.models import actors, replay
from real2sim.models.device import choose_device
from real2sim.models.generators import Generators
from real2sim.models.holes import fill_in_place
from real2sim.models.pipeline import Pipeline
from real2sim.models.tensors import encode, fast_dtype, fast_math
from real2sim.models.translator import Translator
from real2sim.rl import grain, train
from real2sim.rl.mix import DEFAULT_MIX
from real2sim.rl.policy import AsymmetricPolicy
from real2sim.rl.ppo import GuidedPPO
from real2sim.rl.vec_env import TaskMixEnv
from real2sim.sim.photograph import through_camera

needs_a_card = pytest.mark.skipif(not torch.cuda.is_available(), reason="no NVIDIA card")


@pytest.fixture(params=["translator", "two folders", "policy"])
def command(request, tiny_demo):
    """Each would give the same weights on a GPU that rounds as the CPU does."""
    real, translator = tiny_demo[0] / "real", tiny_demo[0] / "translator"
    policy = ["--translator", translator, "--tasks", 2, 4, 5, 7, "--environments", 4, "--steps", 256]
    return {
        "translator": ["train-cyclegan", "--domains", real, "sim", "--steps", 4],
        "two folders": ["train-cyclegan", "--domains", real, real, "--size", 48, 48, "--steps", 4],
        "policy": ["train-policy", *policy],
    }[request.param]


def across_devices(cli, command, monkeypatch, gpu):
    """Trains into `moved`: on the GPU, then on the CPU, and on the GPU again. `gpu()` makes one present."""
    monkeypatch.setattr(train, "_ROLLOUTS_PER_LEG", 1)
    steps, flags = command[-1], ("--out", "moved", "--resume")
    stop_after(monkeypatch, 0.5, steps)
    with gpu():
        assert cli(*command, *flags)[0] == 130
    stop_after(monkeypatch, 0.75, steps)
    assert cli(*command, *flags, "--device", "cpu")[0] == 130
    with gpu() as last:
        assert cli(*command, *flags)[0] == 0
    return last


@pytest.mark.parametrize("name", ["train-policy", "train-cyclegan", "demo", "infer", "evaluate"])
def test_cuda_without_a_gpu_is_refused_before_anything_is_written(refusal, monkeypatch, tiny_demo, name):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    flags = ["--policy", tiny_demo[0] / "policy"] if name in ("infer", "evaluate") else []
    assert "--device cpu" in refusal(name, *flags, *["--camera", "rig"] * (name == "infer"), "--device", "cuda")
    assert not list(Path().iterdir())


def test_each_rank_of_a_machine_gets_its_own_gpu(monkeypatch):
    with pretend_gpu(), monkeypatch.context() as patch:
        assert (choose_device("auto"), choose_device("cpu")) == (GPU, CPU)
        with pytest.raises(InputError, match="auto, cpu or cuda"):
            choose_device("gpu")
        for name, value in {
            "TORCHELASTIC_RUN_ID": "0",
            "RANK": "3",
            "LOCAL_RANK": "1",
            "LOCAL_WORLD_SIZE": "2",
        }.items():
            patch.setenv(name, value)
        with pytest.raises(InputError, match="--nproc-per-node 1"):
            choose_device("auto")
        current = []
        patch.setattr(torch.cuda, "device_count", lambda: 2)
        patch.setattr(torch.cuda, "set_device", current.append)
        patch.setattr(torch.cuda, "current_device", current.pop)
        assert choose_device("auto") == torch.device("cuda", 1)


def test_the_stand_in_refuses_what_a_gpu_refuses():
    with pretend_gpu() as gpu:
        there = torch.nn.Linear(2, 2).to(GPU)(torch.ones(2, device=GPU)).detach()
        with pytest.raises(RuntimeError, match="on the CPU"):
            there[:1] + torch.ones(1)
        with pytest.raises(TypeError, match="numpy"):
            np.asarray(there)
        waits = gpu.waits
        assert there.cpu().numpy()[0] == there[0].item()
        assert gpu.waits == waits + 2


def test_a_run_moves_between_devices_and_gives_the_cpus_weights(cli, command, monkeypatch):
    assert across_devices(cli, command, monkeypatch, pretend_gpu).uploaded_bytes > 1e6
    assert cli(*command, "--out", "cpu", "--device", "cpu")[0] == 0
    assert weights("moved") == weights("cpu")


@pytest.mark.parametrize("draws", [True, False])
def test_frames_stay_on_the_gpu_and_a_step_waits_for_it_once(grasp, capsys, draws):
    policy, translator = random_models(grasp)
    spec = Pipeline(policy, None).spec.model_copy(update={"environments": 7, "steps": 1000, "minibatch": 32})
    with pretend_gpu(draws=draws) as gpu:
        env = TaskMixEnv(grasp, DEFAULT_MIX, 7, Translator.load(translator), privileged=True, seed=0, device=GPU)
        model = GuidedPPO(env, spec, GPU)
        gpu.waits = gpu.uploaded_bytes = gpu.downloaded_bytes = 0
        model.learn(16 * 7, log_interval=None)
        assert model.rollout_buffer.observed["rgb"].is_cuda
        assert model.rollout_buffer.observed["depth_m"].cpu().min() > 0
        gpu.waits, gpu.downloaded_bytes = gpu.waits - 1, gpu.downloaded_bytes - 16 * 7 * 4 * grasp.image.width**2
    assert ("pip install '.[gpu]'" in capsys.readouterr().err) != draws
    if draws:
        assert gpu.waits == 16 + 3  # For the last values, the check for NaN and the losses. None is in an update.
        assert gpu.uploaded_bytes + gpu.downloaded_bytes < 16 * 7 * 1000 + grain._PATTERNS * 16 * grasp.image.width**2


def test_the_loop_and_the_score_are_the_same_on_the_gpu(cli, grasp):
    policy, translator = random_models(grasp)
    frame = Frame(picture(64, 48), np.linspace(0.5, 1, 48 * 64, dtype=np.float32).reshape(48, 64))
    scoring = "evaluate", "--policy", policy, "--tasks", 4, 5, "--episodes", 1
    expected, score = Pipeline(policy, translator)(frame), cli(*scoring, "--device", "cpu")[1]
    with pretend_gpu():
        decision, gpu_score = Pipeline(policy, translator, "auto")(frame), cli(*scoring)[1]
    assert np.abs(decision.seen.astype(int) - expected.seen).mean() < 1
    np.testing.assert_allclose(decision.action, expected.action, atol=0.05)
    assert gpu_score["robustness_sigma"] == pytest.approx(score["robustness_sigma"], abs=0.01)


def test_the_gpus_first_layer_is_the_cpus_convolution():
    layer, pixels = actors._Patches(4, 16, 4, 4), torch.randn(2, 4, 24, 36)
    torch.testing.assert_close(layer.product(pixels), layer(pixels))


def test_a_batch_gets_the_grain_and_blur_that_opencv_gives_one_frame():
    rgb = np.full((400, 40, 3), (60, 110, 150), np.uint8)
    rgb[:, 20:] //= 3

    def look(frame):
        """The step at the edge, the mean colour, and the grain in each half."""
        step, grains = (frame[:, 19] - frame[:, 20]).mean(), [frame[:, half, 1].std() for half in np.s_[:17, 23:]]
        return [step, *frame.mean(axis=(0, 1)), *grains]

    batch = grain.all_through_camera(torch.from_numpy(np.array([rgb] * 12)), np.random.default_rng(0))
    for index, frame in enumerate(batch.numpy()):
        rng = np.random.default_rng(0)
        rng.random(3 * index)  # Both begin by drawing three strengths for a frame.
        np.testing.assert_allclose(look(frame * 1.0), look(through_camera(rgb, rng) * 1.0), rtol=0.1, atol=0.1)


def test_the_networks_run_under_cudas_own_mixed_precision(grasp, monkeypatch):
    """Fake tensors follow torch's true rules for devices and for CUDA's autocast, but cannot go backward."""

    def faked(tensors):
        return {key: torch.empty_strided(t.shape, t.stride(), dtype=t.dtype, device=GPU) for key, t in tensors.items()}

    env, image = TaskMixEnv(grasp, {2: 1}, 2, privileged=True, seed=0, device=CPU), grasp.image
    observation, options = env.reset(), {"scene": grasp, "pose_size": 7, "exploration": 1}
    policy = AsymmetricPolicy(env.observation_space, env.action_space, network="small", **options)
    generators, critic = Generators("small", image, anchored=True), make_critic("small", image.channels)
    monkeypatch.setattr(torch.cuda.amp.common, "amp_definitely_not_available", lambda: False)
    monkeypatch.setattr(torch.cuda, "is_bf16_supported", lambda **_: True)
    try:
        with FakeTensorMode(), torch.no_grad():
            for network in (policy, generators, critic):
                network.load_state_dict(faked(network.state_dict(keep_vars=True)), assign=True)
            observation = faked(observation)
            fill_in_place(observation["depth_m"])
            grain.add_grain_and_blur(observation["rgb"], np.random.default_rng(0))
            with fast_math(GPU):
                seen, shown = generators.look(observation)
                scores = critic(generators.sim_to_real(encode(seen, image)))
            actions = policy.look(observation | seen).actions.loc
            values = policy.predict_values(observation)
            assert {result.device for result in (*seen.values(), shown, scores, actions, values)} == {GPU}
    finally:
        fast_dtype.cache_clear()
        grain._patterns.cache_clear()
    assert scores.dtype == torch.bfloat16
    assert seen["depth_m"].dtype == actions.dtype == values.dtype == torch.float32


@pytest.mark.gpu
@needs_a_card
def test_a_run_moves_to_a_card_and_back(cli, command, monkeypatch):
    torch.cuda.reset_peak_memory_stats()
    before_bytes = torch.cuda.memory_allocated()
    across_devices(cli, command, monkeypatch, nullcontext)
    assert torch.cuda.max_memory_allocated() > before_bytes + 1e6


@pytest.mark.gpu
@needs_a_card
def test_a_policy_learns_on_a_card_and_runs_on_the_cpu():
    real2sim.train_policy(tasks=("2",), steps=25_000, environments=32, device="cuda")
    for device in ("cuda", "cpu"):
        assert real2sim.evaluate(tasks=(2,), episodes=200, device=device)["success_rate"] > 0.95


@pytest.mark.gpu
@needs_a_card
@pytest.mark.parametrize("name", ["insertion", "grasp"])
def test_the_demo_runs_on_a_card_and_its_models_act_alike_on_the_cpu(name):
    real2sim.demo(scene=name, out=Path("demo"), frames=12, episodes=1, effort=0.02, device="cuda")
    there, here = (Pipeline("demo/policy", "demo/translator", device) for device in ("cuda", "cpu"))
    for frame in open_frames("demo/real"):
        np.testing.assert_allclose(there(frame).action, here(frame).action, atol=0.1)


@pytest.mark.gpu
@needs_a_card
def test_replayed_updates_give_the_weights_of_plain_ones(monkeypatch):
    monkeypatch.setattr(torch.backends.cudnn, "deterministic", True)
    real2sim.train_policy(tasks=("4",), steps=1024, environments=16, minibatch=48, device="cuda", out=Path("replayed"))
    monkeypatch.setattr(replay, "_PLAIN_CALLS", np.inf)
    real2sim.train_policy(tasks=("4",), steps=1024, environments=16, minibatch=48, device="cuda", out=Path("plain"))
    assert weights("replayed") == weights("plain")
