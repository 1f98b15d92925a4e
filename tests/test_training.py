"""What both trainers promise: they repeat, they resume, and they lose nothing."""

import json
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest
import torch
from conftest import REPOSITORY
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from torch.nn import functional

from real2sim.adapt import losses
from real2sim.models import training
from real2sim.models.generators import to_patches


@pytest.fixture(params=["translator", "two folders", "policy"])
def command(request, tiny_demo):
    """On the CPU, since a GPU does not repeat exactly."""
    folder = tiny_demo[0]
    return {
        "translator": ["train-cyclegan", "--domains", folder / "real", "sim", "--steps", 8],
        "two folders": [
            "train-cyclegan",
            "--domains",
            folder / "real",
            folder / "real",
            "--steps",
            20,
            "--size",
            48,
            48,
        ],
        "policy": ["train-policy", "--translator", folder / "translator", "--steps", 2000, "--environments", 7],
    }[request.param] + ["--device", "cpu"]


def weights(folder):
    return Path(folder, "weights.safetensors").read_bytes()


def stop_after(monkeypatch, share, steps):
    """Saves at every chance, and presses Ctrl-C once that share of the steps is done."""
    reached = training.TrainingRun.reached

    def interrupted(run, step):
        reached(run, step)
        if step >= share * steps:
            monkeypatch.setattr(training.TrainingRun, "reached", reached)
            raise KeyboardInterrupt

    monkeypatch.setattr(training, "_SAVE_PERIOD_S", 0)
    monkeypatch.setattr(training.TrainingRun, "reached", interrupted)


def test_a_seed_repeats_exactly_even_across_a_stop(cli, refusal, command, monkeypatch):
    steps = cli(*command, "--out", "whole")[1]["steps"]
    stop_after(monkeypatch, 0.65, steps)
    assert cli(*command, "--out", "stopped")[0] == 130
    assert 0 < torch.load("stopped/resume.pt", weights_only=True)["step"] < steps
    assert "--resume" in refusal(*command, "--out", "stopped")
    assert "another seed" in refusal(*command, "--out", "stopped", "--resume", "--seed", 1)
    assert cli(*command, "--out", "stopped", "--resume")[0] == 0
    assert weights("stopped") == weights("whole")
    assert not Path("stopped/resume.pt").exists()

    assert "--overwrite" in refusal(*command, "--out", "whole", "--seed", 1)
    assert cli(*command, "--out", "whole", "--resume")[0] == 0
    stop_after(monkeypatch, 0, steps)
    assert cli(*command, "--out", "whole", "--seed", 1, "--overwrite")[0] == 130
    assert weights("whole") == weights("stopped"), "the old model must last until the new one is finished"
    assert cli(*command, "--out", "whole", "--seed", 1, "--resume")[0] == 0
    assert weights("whole") != weights("stopped")


@pytest.mark.parametrize(
    ("script", "flags", "signal_number", "code"),
    [
        ("train_policy.py", ["--tasks", "2", "4", "--environments", "8", "--steps", "4500"], signal.SIGKILL, -9),
        ("train_cyclegan.py", ["--domains", "a", "a", "--size", "48", "48", "--steps", "60"], signal.SIGINT, 130),
    ],
)
def test_a_real_signal_costs_nothing(noise_folder, script, flags, signal_number, code):
    noise_folder("a")
    saving_often = "import runpy, real2sim.models.training as training; training._SAVE_PERIOD_S = 0.3"
    program = f"{saving_often}; runpy.run_path({str(REPOSITORY / script)!r}, run_name='__main__')"
    command = [sys.executable, "-c", program, *flags, "--device", "cpu"]
    subprocess.run([*command, "--out", "whole"], check=True)
    with subprocess.Popen([*command, "--out", "stopped"]) as process:
        resume_file, versions = Path("stopped/resume.pt"), set()
        while len(versions) < 2 and process.poll() is None:  # The first is written at step 0.
            versions |= {resume_file.stat().st_mtime_ns} if resume_file.exists() else set()
            time.sleep(0.02)
        process.send_signal(signal_number)
    assert process.returncode in (code, 0)  # 0 on a machine so fast that the run ends before its second save.
    finished = subprocess.run([*command, "--out", "stopped", "--resume", "--json"], check=True, stdout=subprocess.PIPE)
    assert json.loads(finished.stdout)["out"] == "stopped"
    assert weights("stopped") == weights("whole")


def test_the_paired_losses_and_their_slopes_are_those_of_their_formulas():
    generator = torch.Generator().manual_seed(0)
    translation, plain, logits = (torch.randn(2, count, 16, 24, generator=generator) for count in (3, 3, 2))
    masks = torch.zeros(2, 2, 16, 24, dtype=torch.bool)
    masks[0, 0, 1, 2] = masks[1, 1, :, :12] = True  # A speck of the target, and a held part on the left half.
    weights = torch.full((2, 1, 16, 24), 0.5)
    weights[0, :, :8, :8], weights[1, :, :, 8:16] = 8.5, 2.5
    inputs = translation.requires_grad_(), (40 * logits).requires_grad_()

    found = losses.paired(*map(to_patches, inputs), losses.answers_of(plain, masks))
    misses = (translation - plain).abs()
    entropies = functional.binary_cross_entropy_with_logits(inputs[1], masks.float(), reduction="none")
    expected = [(weights * errors).mean(dim=(1, 2, 3)) for errors in (0.3 * misses + misses**2, 0.4 * entropies)]
    torch.testing.assert_close(list(found), expected)
    slopes = [torch.autograd.grad(torch.cat(list(one)) @ torch.arange(1.0, 5), inputs) for one in (found, expected)]
    torch.testing.assert_close(*slopes, rtol=1e-4, atol=1e-8)


def test_a_nan_loss_is_an_error_and_leaves_no_model(refusal, command):
    assert "NaN" in refusal(*command, "--out", "run", "--learning-rate", 1e30)
    assert not Path("run/model.json").exists()


def test_a_truncated_resume_file_is_named(cli, refusal, monkeypatch):
    command = "train-policy", "--tasks", 2, "--steps", 16, "--environments", 1, "--out", "run"
    stop_after(monkeypatch, 0, 16)
    cli(*command)
    Path("run/resume.pt").write_bytes(Path("run/resume.pt").read_bytes()[:5000])
    assert "resume.pt is truncated" in refusal(*command, "--resume")


def test_a_resume_file_without_a_setting_means_its_default(cli, refusal, monkeypatch):
    command = "train-policy", "--tasks", 2, "--steps", 16, "--environments", 1, "--out", "run", "--resume"
    stop_after(monkeypatch, 0, 16)
    cli(*command)
    saved = torch.load("run/resume.pt", weights_only=True)
    del saved["spec"]["minibatch"]
    torch.save(saved, "run/resume.pt")
    assert "another minibatch" in refusal(*command, "--minibatch", 8)
    assert cli(*command)[0] == 0


def test_logs_hold_each_task_sigma_losses_and_pictures(cli, tiny_demo):
    folder = tiny_demo[0] / "translator"
    cli("train-policy", "--translator", folder, "--steps", 700, "--environments", 7, "--out", "run")
    scalars = set(EventAccumulator("run/tensorboard").Reload().Tags()["scalars"])
    assert {f"success/task_{task}" for task in range(1, 8)} | {"robustness_sigma", "loss/policy"} <= scalars
    tags = EventAccumulator(str(folder / "tensorboard")).Reload().Tags()
    assert {f"loss/{kind}_{side}" for kind in ("adversarial", "cycle", "identity") for side in ("real", "sim")} <= set(
        tags["scalars"]
    )
    assert tags["images"]
    assert len(list((folder / "pictures").glob("*.png"))) == 10


def test_weights_that_the_last_update_ruined_are_not_saved(refusal, noise_folder):
    flags = "--domains", noise_folder("a"), "a", "--steps", 1, "--learning-rate", "inf", "--out", "run"
    assert "--learning-rate must" in refusal("train-cyclegan", *flags)
    assert "NaN" in refusal("train-cyclegan", *flags[:5], "--learning-rate", 1e300, "--out", "run")
    assert not Path("run/model.json").exists()
