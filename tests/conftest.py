import json
import os
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import real2sim
from real2sim.cli.main import main
from real2sim.rig.cell import Rig
from real2sim.sim.scenes import load_scene
from real2sim.sim.simulator import Simulator

REPOSITORY = Path(__file__).parent.parent
SCENES = REPOSITORY / "sim" / "scenes"


def run(simulator, act):
    """Success and cleanness of each environment's first episode."""
    success = clean = np.zeros(len(simulator.steps), bool)
    for _ in range(simulator.scene.step_limit):
        outcome = simulator.step(act())
        success, clean = success | outcome.success, clean | (outcome.clean & ~success)
    return success, clean


@pytest.fixture(autouse=True)
def own_working_folder(tmp_path, monkeypatch):
    """Defaults such as checkpoints/ must not land in the repository."""
    monkeypatch.chdir(tmp_path)


@pytest.fixture(autouse=True)
def ordinary_priority():
    """As root, the SVT-AV1 encoder leaves its caller a real-time thread. Mitsuba's would then starve each other."""
    yield
    if sys.platform == "linux":
        os.sched_setscheduler(0, os.SCHED_OTHER, os.sched_param(0))


@pytest.fixture(scope="session")
def scene():
    return load_scene("insertion")


@pytest.fixture(scope="session")
def grasp():
    return load_scene("grasp")


@pytest.fixture(scope="session")
def real_data():
    if not (folder := os.environ.get("REAL2SIM_TEST_DATA")) or not Path(folder).is_dir():
        pytest.skip("REAL2SIM_TEST_DATA names no folder")
    return Path(folder)


@pytest.fixture(scope="session")
def tiny_demo(tmp_path_factory):
    """The demo's folder and result, with models that exist but have hardly learned."""
    folder = tmp_path_factory.mktemp("demo")
    return folder, real2sim.demo(out=folder, frames=12, episodes=1, effort=0.005)


@pytest.fixture(scope="session")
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


@pytest.fixture
def models(tiny_demo):
    """The flags that name those models."""
    return "--policy", tiny_demo[0] / "policy", "--translator", tiny_demo[0] / "translator"


@pytest.fixture
def cli(capsys):
    """Runs a command with --json, and returns its exit code and its object."""

    def run(*arguments):
        capsys.readouterr()
        code = main([*map(str, arguments), "--json"])
        return code, json.loads(capsys.readouterr().out)

    return run


@pytest.fixture
def refusal(cli):
    """Runs a command that must exit 2, and returns its message."""

    def run(*arguments):
        code, result = cli(*arguments)
        assert code == 2, result
        return result["error"]

    return run


@pytest.fixture
def edited_scene(tmp_path):
    """Writes the built-in scene with one piece of text replaced."""

    def write(old, new, name="cell"):
        text = (SCENES / "insertion.toml").read_text()
        assert old in text
        (tmp_path / "gearbox.xml").write_text((SCENES / "gearbox.xml").read_text())
        (tmp_path / f"{name}.toml").write_text(text.replace(old, new))
        return tmp_path / f"{name}.toml"

    return write


@pytest.fixture
def noise_folder(tmp_path):
    """Writes a folder of random images."""

    def write(name, count=4, size=(64, 64), seed=0):
        (tmp_path / name).mkdir(parents=True)
        for index, rgb in enumerate(np.random.default_rng(seed).integers(256, size=(count, *size, 3), dtype=np.uint8)):
            Image.fromarray(rgb).save(tmp_path / name / f"{index}.png")
        return tmp_path / name

    return write
