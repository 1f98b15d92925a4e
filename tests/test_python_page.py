import re
import subprocess
import sys
from pathlib import Path

import numpy as np
from conftest import REPOSITORY
from test_export import random_models
from test_import import save, their_weights

import real2sim

PAGE = (REPOSITORY / "docs" / "python.md").read_text()


def test_the_pages_code_runs_from_top_to_bottom(scene, noise_folder):
    random_models(scene, Path("checkpoints/insertion"))
    noise_folder("data/real", size=(480, 640))
    save(their_weights(), "cyclegan_run/latest_net_G_A.pth")
    names = {}
    for block in re.findall(r"```python\n(.*?)```", PAGE, re.DOTALL):
        exec(block, names)
    assert names["result"]["frames"] == len(list(Path("translated").glob("*.png"))) == 4
    np.testing.assert_allclose(names["displacement_m"][0], names["command"].displacement_m, atol=1e-4)
    assert names["model"].num_timesteps == 16
    assert real2sim.Translator.load("checkpoints/imported").spec.imported["sim"].blocks == 9


def test_the_page_names_all_that_is_exported():
    assert [name for name in real2sim.__all__ if not re.search(rf"\b{name}\b", PAGE)] == []


def test_importing_real2sim_loads_no_heavy_package():
    program = "import sys, real2sim; real2sim.export; print(*{'torch', 'gymnasium', 'onnxruntime'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", program], text=True).split() == []
