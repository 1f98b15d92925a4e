import json
import os
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

from conftest import REPOSITORY


def test_the_wheel_holds_every_module_and_runs_the_demo_outside_the_checkout(tmp_path):
    source = tmp_path / "source"
    left_out = shutil.ignore_patterns(".*", "__pycache__", "*.egg-info", "build", "data", "checkpoints")
    shutil.copytree(REPOSITORY, source, symlinks=True, ignore=left_out)
    subprocess.run(
        [sys.executable, "-m", "build", "--wheel", "--no-isolation", "--outdir", "dist", source],
        check=True,
        capture_output=True,
    )
    with zipfile.ZipFile(next(Path("dist").glob("*.whl"))) as wheel:
        wheel.extractall("site")
        packed = {name for name in wheel.namelist() if ".dist-info/" not in name}
    files = (
        Path(folder, name) for folder, _, names in os.walk(source / "real2sim", followlinks=True) for name in names
    )
    assert packed == {path.relative_to(source).as_posix() for path in files}

    shutil.rmtree(source)
    program = "import sys, real2sim.cli.main as cli; assert '/site/' in cli.__file__; sys.exit(cli.main())"
    flags = ["demo", "--frames", "2", "--episodes", "1", "--effort", "0.001", "--json"]
    # With MuJoCo's OpenGL switched off, as on a machine without it.
    env = os.environ | {"PYTHONPATH": str(tmp_path / "site"), "MUJOCO_GL": "disable"}
    output = subprocess.run([sys.executable, "-c", program, *flags], env=env, check=True, stdout=subprocess.PIPE).stdout
    assert Path(json.loads(output)["report"]).is_file()


def test_help_loads_no_heavy_package():
    program = "import sys, real2sim.cli.main; print(*{'torch', 'mujoco', 'numba', 'cv2', 'mitsuba'} & set(sys.modules))"
    assert not subprocess.run(
        [sys.executable, "-c", program], check=True, capture_output=True, text=True
    ).stdout.strip()
