"""A grasp scene: the built-in arm, gripper and table, with a user's objects."""

import math
import re
from typing import cast
from xml.etree import ElementTree

import numpy as np
from trimesh import Trimesh

from real2sim.cell.cad import decimated, obj_text
from real2sim.cell.draft import SCENE_FILE, Draft, Mount, fill_template
from real2sim.core.errors import InputError
from real2sim.core.grasp import Grasp
from real2sim.core.progress import say
from real2sim.sim.scenes import load_scene

_TRIANGLES = 300
_DRAWN_ERROR = 0.02  # The most that decimation may change an object's size, as a share of it.
_FEW_PIXELS = 4


def _drawn(name: str, part: Trimesh) -> Trimesh:
    """With its origin in its middle."""
    error_m = _DRAWN_ERROR * part.extents.min()
    light = decimated(part, _TRIANGLES, error_m, lambda light: np.abs(light.bounds - part.bounds).max() < error_m, name)
    return Trimesh(light.vertices - light.bounds.mean(axis=0), light.faces)


def _with_objects(mjcf: str, names: list[str]) -> str:
    root = ElementTree.fromstring(mjcf, ElementTree.XMLParser(target=ElementTree.TreeBuilder(insert_comments=True)))
    assets, world = root.findall("asset")[0], root.findall("worldbody")[0]
    for parent, pattern in ((assets, "mesh"), (world, "body[freejoint]")):
        for built_in in parent.findall(pattern):
            parent.remove(built_in)
    for name in names:
        ElementTree.SubElement(assets, "mesh", name=name, file=f"meshes/{name}.obj")
        body = ElementTree.SubElement(world, "body", name=name, childclass="object")
        ElementTree.SubElement(body, "freejoint")
        # MuJoCo often finds one point where a pad lies flat on a mesh. Friction against turning stands for the patch.
        ElementTree.SubElement(body, "geom", type="mesh", mesh=name, condim="6", friction="0.6 0.01 0.005")
    ElementTree.indent(root)
    return ElementTree.tostring(root, encoding="unicode") + "\n"


def draft_grasp(name: str, parts: list[tuple[str, Trimesh]], mount: Mount) -> Draft:
    """`parts` has each object with its file's name."""
    cell = load_scene("grasp")
    skill, camera = cast(Grasp, cell.grasp), cell.camera
    # The number keeps a name apart from its twin in another folder, and from the robot's bodies.
    objects = {
        f"{number}_{re.sub('[^A-Za-z0-9]+', '_', stem)}": _drawn(f"object '{stem}'", part)
        for number, (stem, part) in enumerate(parts, 1)
    }
    position_m, look_at_m = np.array(mount.position_m or camera.position_m), mount.look_at_m or camera.look_at_m
    if mount.position_m and not mount.look_at_m:
        look_at_m = tuple(skill.middle_m + np.array([0, 0, skill.tallest_m]))
    if not (distance_m := math.dist(position_m, look_at_m)):
        raise InputError("--camera-at and --look-at are the same point. Move one of them.")
    focal_px = mount.focal_px or round(cell.image.width * distance_m / cell.view_width_m, 1)
    for stem, part in parts:
        pixels = part.extents[:2].min() * focal_px / distance_m
        say("{} is {:.1f} x {:.1f} x {:.1f} mm: {:.1f} pixels wide.".format(stem, *1000 * part.extents, pixels))
        if pixels < _FEW_PIXELS:
            say("Warning: that is few. Bring --camera-at closer, or raise --focal.")
    tallest_m = math.ceil(1000 * max(part.extents[2] for part in objects.values())) / 1000
    settings = fill_template(
        "grasp.toml",
        name=name,
        objects=list(objects),
        skill=skill,
        tallest_m=tallest_m,
        start_height_m=np.add(skill.start_height_m, max(0, tallest_m - skill.tallest_m)),
        image=cell.image,
        depth_range_m=np.round(distance_m * np.array([0.6, 1.63]), 2),
        position_m=position_m,
        look_at_m=look_at_m,
        up=[0, 0, 1] if (position_m - look_at_m)[:2].any() else [-1, 0, 0],
        focal_px=[focal_px] * 2,
    )
    files = {SCENE_FILE: settings, "scene.xml": _with_objects(cell.mjcf, list(objects))}
    files |= {included: content.decode() for included, content in cell.files.items()}
    files |= {f"meshes/{key}.obj": obj_text(part) for key, part in objects.items()}
    return Draft(files, {}, overview_m=0.45)
