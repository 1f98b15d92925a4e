"""Both trainers on two ranks."""

import json
import os
import shutil
import signal
import subprocess
import sys
from functools import partial
from importlib import import_module
from pathlib import Path

import pytest
import torch
from forked_ranks import on_two_ranks
from PIL import Image
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import real2sim

REPOSITORY = Path(__file__).parent.parent
# torchrun's own store listens on every address, so it gets a network that has only loopback.
_CONFINED = ["unshare", "--map-root-user", "--net", "sh", "-c", 'ip link set lo up && exec "$@"', "sh"]


def weights(folder):
    return Path("machine-0", folder, "weights.safetensors").read_bytes()


def logged(folder, name):
    return [event.value for event in EventAccumulator(f"machine-0/{folder}/tensorboard").Reload().Scalars(name)]


def assert_one_model(first, second):
    """The ranks agree to the bit in weights, normalizers and optimizers, and only the first has left a trace."""
    assert (first.code, second.code) == (0, 0), first.said + second.said
    for outcome in (first, second):
        networks = outcome.notes["parts"].get("networks", {})
        outcome.notes["pools"] = [networks.pop(key) for key in list(networks) if key.endswith(".images")]
        for part in outcome.notes["parts"].values():
            part.pop("param_groups", None)
    torch.testing.assert_close(first.notes["parts"], second.notes["parts"], rtol=0, atol=0)
    assert (second.result, second.said, list(Path("machine-1").iterdir())) == (None, "", [])


def assert_killed(first, second):
    assert (first.code, second.code) == (2, -signal.SIGKILL)
    assert "cannot reach another rank" in first.result["error"] and "--resume" in first.result["error"]


def short_legs():
    import_module("real2sim.rl.train")._ROLLOUTS_PER_LEG = 1


def few_frames():
    module = import_module("real2sim.api.train_cyclegan")
    module.record_or_stop = partial(module.record_or_stop, frames=3)


def one_machine_of_six_cores():
    import cv2

    cv2.getNumberOfCPUs = lambda: 6
    os.environ.update(LOCAL_RANK=os.environ["RANK"], LOCAL_WORLD_SIZE="2")
    del os.environ["NUMBA_NUM_THREADS"]


def test_the_policy_learns_and_the_ranks_keep_one_model():
    first, second = on_two_ranks("train-policy", "--tasks", 2, "--steps", 25_000, "--environments", 32, "--out", "run")
    assert_one_model(first, second)
    assert first.result["steps"] == 25_088
    state_normalizer = {
        key.split(".")[1]: value for key, value in first.notes["parts"]["policy"].items() if "_norm" in key
    }
    assert state_normalizer["count"] == first.notes["parts"]["returns"]["count"] == 25_088
    assert real2sim.evaluate(policy=Path("machine-0/run"), tasks=(2,), episodes=100)["success_rate"] > 0.95


def test_a_policy_whose_rank_was_killed_resumes_to_the_same_weights():
    """With batch norms, and with one task on each rank, so that they differ in all that they see."""
    command = "train-policy", "--tasks", 2, 4, "--environments", 1, "--steps", 128, "--network", "thesis"
    command += "--scene", "grasp", "--resume", "--out"
    on_two_ranks(*command, "whole", prepare=short_legs)
    assert_killed(*on_two_ranks(*command, "killed", prepare=short_legs, dies_at_step=64))
    first, second = on_two_ranks(*command, "killed", prepare=short_legs)
    assert_one_model(first, second)
    assert "Resuming at step 64." in first.said
    assert weights("killed") == weights("whole")


def test_the_translator_learns_from_the_rig_and_resumes_with_its_twins():
    command = "train-cyclegan", "--steps", 30, "--resume", "--out", "run"
    assert_killed(*on_two_ranks(*command, prepare=few_frames, dies_at_step=12))
    first, second = on_two_ranks(*command)
    assert "Resuming at step 12." in first.said
    assert len(second.notes["parts"]["networks"]["_extra_state"]["states"]) > 0
    assert_one_model(first, second)
    assert not any(map(torch.equal, first.notes["pools"], second.notes["pools"])), "the ranks drew the same pictures"
    errors = logged("run", "check/error")
    assert errors[-1] < 0.9 * errors[0]
    assert len(list(Path("machine-0/run/pictures").iterdir())) == 10


@pytest.fixture
def two_folders():
    for rank in range(2):
        Path(f"machine-{rank}/a").mkdir(parents=True)
        Image.new("RGB", (48, 48), (200, 90, 40)).save(f"machine-{rank}/a/0.png")
    return "train-cyclegan", "--domains", "a", "a", "--size", 48, 48, "--steps", 2, "--out", "run"


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (("--seed", 1), "Rank 1 differs from rank 0 in: seed."),
        (("--resume",), "Rank 1 differs from rank 0 in: --resume."),
        (("--flip-real", "both", "--steps", 3), "differs from rank 0 in: steps, preparation."),
        (("--domains", "missing", "a"), "Neither data/missing nor missing exists"),
        (("--domains", "real", "a", "--size", 48, 48), "Leave out --size"),
    ],
)
def test_a_rank_with_other_or_bad_flags_stops_both(two_folders, flags, message):
    first, second = on_two_ranks(*two_folders, only_rank_1=flags)
    assert (first.code, second.code) == (2, 2)
    assert message in first.result["error"] and "Rank 1" in first.result["error"] and message in second.said
    assert not Path("machine-0/run").exists()


def test_other_frames_a_finished_model_and_a_nan_stop_both(two_folders):
    def refusal(*flags):
        first, second = on_two_ranks(*two_folders, *flags)
        assert (first.code, second.code) == (2, 2)
        return second.said

    assert "NaN" in refusal("--learning-rate", 1e30)
    assert "unfinished run" in refusal()  # In a folder that only rank 0 can see.
    Image.new("RGB", (48, 48), (201, 90, 40)).save("machine-1/a/0.png")
    assert "in: frames_sha256." in refusal("--overwrite")


def test_the_ranks_of_a_machine_share_its_cores():
    command = "train-policy", "--tasks", 2, "--steps", 1, "--environments", 2
    for outcome in on_two_ranks(*command, prepare=one_machine_of_six_cores):
        assert outcome.notes["threads"] == [3, 3, 3]


def test_torchrun_itself_gives_one_result():
    if not shutil.which("unshare") or subprocess.run([*_CONFINED, "true"], capture_output=True).returncode:
        pytest.skip("no network namespace can be made here")
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node", "2", "--master-addr", "127.0.0.1"]
    flags = ["--tasks", "2", "--steps", "1", "--environments", "3", "--device", "cpu", "--json"]
    command = [*_CONFINED, *torchrun, "--master-port", "29500", REPOSITORY / "train_policy.py", *flags]
    result = json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE, timeout=600).stdout)
    assert result["steps"] == 4 * 16
    assert len(list(Path(result["out"], "tensorboard").iterdir())) == 1


def test_the_demo_refuses_several_ranks(refusal, monkeypatch):
    for name, value in {"TORCHELASTIC_RUN_ID": "test", "RANK": "0", "WORLD_SIZE": "2"}.items():
        monkeypatch.setenv(name, value)
    assert "one process" in refusal("demo")
