"""Writes sim/scenes/iiwa14.xml: robosuite's arm and gripper, decimated, so that training needs no robosuite.

Usage: python tools/compose_iiwa14.py
"""

from importlib.metadata import distribution
from itertools import pairwise
from pathlib import Path
from xml.etree import ElementTree
from xml.etree.ElementTree import Element, SubElement

import numpy as np
import trimesh
from scipy.spatial import ConvexHull

from real2sim.evaluation.iiwa14 import lengthen

_OUT = Path(__file__).parent.parent / "sim" / "scenes" / "iiwa14.xml"
_KEPT_ATTRIBUTES = {
    "body": ("name", "pos", "quat"),
    "joint": ("name", "axis", "range"),
    "geom": ("pos", "type", "mesh", "size"),
}
_MATERIALS = {"0.4": "arm", "1": "arm_accent", "0.1": "gripper", "0.792157": "knuckle", "0.9": "pad"}  # By red value.
_SLAB_M = 0.16


def coarse_hull(points_mm: np.ndarray, corners: int) -> trimesh.Trimesh:
    """A hull of the points that stick out most, grown to the volume of the whole hull."""
    whole = ConvexHull(points_mm)
    points_mm = points_mm[whole.vertices]
    diagonals = np.array([[1, 1, 1], [1, -1, -1], [-1, 1, -1], [-1, -1, 1]])
    kept = list(np.argmax(points_mm / np.ptp(points_mm, axis=0) @ np.vstack([diagonals, -diagonals]).T, axis=0))
    while len(kept) < corners:
        planes = ConvexHull(points_mm[kept]).equations
        kept.append(np.argmax((points_mm @ planes[:, :3].T + planes[:, 3]).max(axis=1)))
    middle_mm, growth = points_mm[kept].mean(axis=0), (whole.volume / ConvexHull(points_mm[kept]).volume) ** (1 / 3)
    return trimesh.PointCloud(((points_mm[kept] - middle_mm) * growth + middle_mm).round(1)).convex_hull


def convex_slabs(points_m: np.ndarray) -> trimesh.Trimesh:
    """A few hulls along a part's length, in mm. The originals have gaps and insides, which edge collapsing keeps."""
    along_m = points_m[:, np.ptp(points_m, axis=0).argmax()]
    cuts_m = np.linspace(along_m.min(), along_m.max(), 1 + int(np.ceil(np.ptp(along_m) / _SLAB_M)))
    slabs = [(low_m - 0.012 <= along_m) & (along_m <= high_m + 0.012) for low_m, high_m in pairwise(cuts_m)]
    corners = 12 if np.ptp(along_m) < 0.07 else 36
    return trimesh.Scene([coarse_hull(1000 * points_m[slab], corners) for slab in slabs]).to_mesh()


def drawn_only(source: Element) -> Element:
    """A body's tree with its joints and its visible geoms."""
    copy = Element(
        source.tag, {key: source.attrib[key] for key in _KEPT_ATTRIBUTES[source.tag] if key in source.attrib}
    )
    if source.tag == "geom":
        copy.attrib |= {"class": "drawn", "material": _MATERIALS[source.attrib["rgba"].split()[0]]}
    if source.find("joint") is not None:
        SubElement(copy, "inertial", pos="0 0 0", mass="1", diaginertia="1 1 1")  # MuJoCo insists, though none is used.
    is_kept = {"body": lambda _: True, "joint": lambda _: True, "geom": lambda geom: geom.get("group") == "1"}
    copy.extend(drawn_only(child) for child in source if child.tag in is_kept and is_kept[child.tag](child))
    return copy


def main() -> None:
    package = distribution("robosuite")
    assets = Path(str(package.locate_file("robosuite/models/assets")))
    paths = assets / "robots/iiwa/robot.xml", assets / "grippers/robotiq_gripper_85.xml"
    arm, gripper = sources = [ElementTree.parse(path).getroot() for path in paths]
    lengthen(arm)
    base = drawn_only(arm.findall("worldbody/body")[0])
    base.findall(".//body[@name='right_hand']")[0].append(drawn_only(gripper.findall("worldbody/body")[0]))
    # The tool's axes are the world's when it points down, with the fingers closing along y.
    base.findall(".//body[@name='eef']")[0].attrib |= {"name": "tool", "quat": "0 1 0 0"}

    root = Element("mujoco")
    meshes, wanted = SubElement(root, "asset"), {geom.get("mesh") for geom in base.iter("geom")}
    for path, source in zip(paths, sources, strict=True):
        for mesh in source.iter("mesh"):
            if (name := mesh.attrib["name"]) in wanted:
                wanted.remove(name)
                scale = np.array(mesh.get("scale", "1 1 1").split(), float)
                coarse = convex_slabs(trimesh.load_mesh(path.parent / mesh.attrib["file"]).vertices * scale)
                vertex, face = (" ".join(f"{x:g}" for x in array.ravel()) for array in (coarse.vertices, coarse.faces))
                SubElement(meshes, "mesh", name=name, scale="0.001 0.001 0.001", vertex=vertex, face=face)
    SubElement(SubElement(root, "worldbody"), "frame", pos="0 0 0.9").append(base)
    ElementTree.indent(root)
    notice = f"Written by tools/compose_iiwa14.py from the models of robosuite {package.version}, under this licence:"
    licence = (package.read_text("LICENSE") or "").strip()
    _OUT.write_text(f"<!-- {notice}\n\n{licence}\n-->\n{ElementTree.tostring(root, 'unicode')}\n")


if __name__ == "__main__":
    main()
