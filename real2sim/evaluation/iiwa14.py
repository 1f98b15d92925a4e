"""Turns robosuite's iiwa 7 into the iiwa 14 R820. Their joint limits are the same."""

from xml.etree.ElementTree import Element

# Base to A2 0.36 m, to A4 0.42 m, to A6 0.40 m, to the flange 0.126 m.
_POSITIONS_M = {"link_1": "0 0 0.17", "link_3": "0 0.23 0", "right_hand": "0 0 0.045"}
_MESH_SCALES = {"link_0": "1 1 1.127", "link_2": "1 1.109 1"}  # Each grows by 20 mm, to meet the next link.


def lengthen(mjcf: Element, prefix: str = "") -> None:
    """In place. `prefix` is what robosuite has put before every name."""
    for body in mjcf.iter("body"):
        if position := _POSITIONS_M.get(body.get("name", "").removeprefix(prefix)):
            body.set("pos", position)
    for mesh in mjcf.iter("mesh"):
        if scale := _MESH_SCALES.get(mesh.get("name", "").removeprefix(prefix).removesuffix("_vis")):
            mesh.set("scale", scale)
