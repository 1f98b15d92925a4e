"""The commands of docs/own-cell.md, with the rig standing in for the webcam."""

import re
from pathlib import Path

import trimesh
from conftest import REPOSITORY
from test_new import pair

BRIEFLY = {
    "record": "--frames 24",
    "train-cyclegan": "--steps 3",
    "train-policy": "--steps 128 --environments 8",
    "evaluate": "--episodes 2",
    "infer": "--steps 3",
}
# The rig's pictures are those of the scene's pinhole.
LENS = """image_width: 128
image_height: 128
camera_matrix: {rows: 3, cols: 3, data: [300, 0, 63.5, 0, 300, 63.5, 0, 0, 1]}
distortion_model: plumb_bob
distortion_coefficients: {rows: 1, cols: 5, data: [0, 0, 0, 0, 0]}
"""


def test_the_walk_through_ends_in_a_running_policy(cli):
    for part, path in pair().items():
        trimesh.load_mesh(path).export(f"{part}.stl")
    Path("lens.yaml").write_text(LENS)
    for line in re.findall(r"^ *real2sim (.*)", (REPOSITORY / "docs/own-cell.md").read_text(), re.MULTILINE):
        words = line.replace("--camera 0", "--camera rig").split()
        code, result = cli(*words, *BRIEFLY.get(words[0], "").split())
        assert code == 0, (line, result)
    assert len(result["displacements_m"]) == 3
