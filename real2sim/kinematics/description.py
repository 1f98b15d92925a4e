"""The links and joints of a URDF or MJCF file. Nothing else is read, so its meshes need not exist."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

import numpy as np
from scipy.spatial.transform import Rotation

from real2sim.core.errors import InputError

_LARGEST_FILE_MB = 64
_MOST_INCLUDES = 200
_FREE = (-math.inf, math.inf)


@dataclass(frozen=True)
class Joint:
    name: str
    is_hinge: bool  # Of its own: one that mimics another is not.
    axis: np.ndarray  # (3,) in its link's frame, as is the anchor.
    anchor_m: np.ndarray
    limits_rad: tuple[float, float]
    speed_rad_s: float | None = None
    reference_rad: float = 0.0  # The angle at which the link is where the file puts it.


@dataclass(frozen=True)
class Link:
    parent: str | None
    link_to_parent: np.ndarray  # (4, 4)
    joint: Joint | None = None


def _numbers(text: str, count: int) -> np.ndarray:
    numbers = np.array(text.split(), float)
    if len(numbers) != count or not np.isfinite(numbers).all():
        raise ValueError(f"'{text}' should be {count} finite numbers")
    return numbers


def _unit(vector: np.ndarray) -> np.ndarray:
    if not (length := np.linalg.norm(vector)):
        raise ValueError("an axis has no length")
    return vector / length


def _transform(position: str, turn: Rotation) -> np.ndarray:
    transform = np.eye(4)
    transform[:3, :3], transform[:3, 3] = turn.as_matrix(), _numbers(position, 3)
    return transform


def _urdf_links(robot: Element) -> dict[str, Link]:
    links = {link.attrib["name"]: Link(None, np.eye(4)) for link in robot.findall("link")}
    for element in robot.findall("joint"):
        parts, kind, joint = {part.tag: part.attrib for part in element}, element.attrib["type"], None
        origin, limit = parts.get("origin", {}), parts.get("limit", {})
        if kind != "fixed":
            lower, upper, speed = (_numbers(limit.get(key, "0"), 1)[0] for key in ("lower", "upper", "velocity"))
            axis = _unit(_numbers(parts.get("axis", {}).get("xyz", "1 0 0"), 3))
            is_hinge = kind in ("revolute", "continuous") and "mimic" not in parts
            limits_rad = _FREE if kind == "continuous" else (lower, upper)
            joint = Joint(element.attrib["name"], is_hinge, axis, np.zeros(3), limits_rad, speed or None)
        turn = Rotation.from_euler("xyz", _numbers(origin.get("rpy", "0 0 0"), 3))
        links.setdefault(parts["parent"]["link"], Link(None, np.eye(4)))
        links[parts["child"]["link"]] = Link(
            parts["parent"]["link"], _transform(origin.get("xyz", "0 0 0"), turn), joint
        )
    return links


class _Mjcf:
    def __init__(self, root: Element, folder: Path) -> None:
        for _ in range(_MOST_INCLUDES):
            if (parent := root.find(".//include/..")) is None:
                break
            index = [child.tag for child in parent].index("include")
            parent[index : index + 1] = list(_parse(folder / parent[index].attrib["file"]))
        else:
            raise ValueError("its files include each other")
        compiler = {key: value for element in root.findall("compiler") for key, value in element.items()}
        self._unit_rad = 1.0 if compiler.get("angle") == "radian" else math.pi / 180
        self._euler_axes = compiler.get("eulerseq", "xyz")
        self._joint_defaults: dict[str, dict[str, str]] = {"main": {}}
        for default in root.findall("default"):
            self._read_defaults(default, self._joint_defaults["main"])
        self.links = {"world": Link(None, np.eye(4))}
        for world in root.findall("worldbody"):
            self._read_children(world, "world", "main")

    def _read_defaults(self, default: Element, inherited: dict[str, str]) -> None:
        own = inherited | {key: value for joint in default.findall("joint") for key, value in joint.items()}
        self._joint_defaults[default.get("class", "main")] = own
        for inner in default.findall("default"):
            self._read_defaults(inner, own)

    def _turn(self, element: Element) -> Rotation:
        if text := element.get("axisangle"):
            numbers = _numbers(text, 4)
            return Rotation.from_rotvec(_unit(numbers[:3]) * numbers[3] * self._unit_rad)
        if text := element.get("euler"):
            turn = Rotation.identity()
            for axis, angle in zip(self._euler_axes, _numbers(text, 3), strict=True):
                step = Rotation.from_euler(axis, angle * self._unit_rad)
                turn = turn * step if axis.islower() else step * turn  # Lower case turns with the frame.
            return turn
        if text := element.get("xyaxes"):
            return Rotation.align_vectors(_numbers(text, 6).reshape(2, 3), np.eye(3)[:2], [math.inf, 1])[0]
        if text := element.get("zaxis"):
            z = _unit(_numbers(text, 3))
            about = _unit(np.cross([0, 0, 1], z)) if z[:2].any() else np.array([1, 0, 0])
            return Rotation.from_rotvec(about * math.acos(z[2]))
        return Rotation.from_quat(_numbers(element.get("quat", "1 0 0 0"), 4), scalar_first=True)

    def _joints(self, body: Element, group: str) -> Iterator[Joint]:
        for element in (child for child in body if child.tag in ("joint", "freejoint")):
            values = self._joint_defaults[element.get("class", group)] | element.attrib
            lower, upper = _numbers(values.get("range", "0 0"), 2) * self._unit_rad
            yield Joint(
                values.get("name", ""),
                element.tag == "joint" and values.get("type", "hinge") == "hinge",
                _unit(_numbers(values.get("axis", "0 0 1"), 3)),
                _numbers(values.get("pos", "0 0 0"), 3),
                (lower, upper) if lower < upper and values.get("limited") != "false" else _FREE,
                reference_rad=_numbers(values.get("ref", "0"), 1)[0] * self._unit_rad,
            )

    def _read_children(self, element: Element, parent: str, group: str) -> None:
        for child in (child for child in element if child.tag in ("body", "frame", "site")):
            inner_group, last = child.get("childclass", group), parent
            placement = _transform(child.get("pos", "0 0 0"), self._turn(child))
            for joint in self._joints(child, inner_group):  # A body may have several, so each gets a link.
                last, placement = self._add(None, Link(last, placement, joint)), np.eye(4)
            self._read_children(child, self._add(child.get("name"), Link(last, placement)), inner_group)

    def _add(self, name: str | None, link: Link) -> str:
        name = name if name and name not in self.links else f"#{len(self.links)}"
        self.links[name] = link
        return name


def _parse(path: Path) -> Element:
    if path.stat().st_size > _LARGEST_FILE_MB << 20:
        raise ValueError(f"{path.name} is larger than {_LARGEST_FILE_MB} MB")
    return ElementTree.fromstring(path.read_bytes().lstrip())


def read_links(path: Path) -> dict[str, Link]:
    """By name. An MJCF's bodies and sites are its links, and those without a name of their own start with '#'."""
    try:
        root = _parse(path)
        if any("xacro" in element.tag for element in root.iter()):
            raise InputError(f"{path} has xacro macros. Expand them first: xacro {path.name} > arm.urdf")
        if root.tag not in ("robot", "mujoco"):
            raise ValueError(f"it starts with <{root.tag}>")
        return _urdf_links(root) if root.tag == "robot" else _Mjcf(root, path.parent).links
    except (OSError, ValueError, LookupError, RecursionError, ElementTree.ParseError) as error:
        cause = f"{error} is missing" if isinstance(error, KeyError) else error
        raise InputError(f"Cannot read the arm in {path}: {cause}. It must be a whole URDF or MJCF file.") from error
