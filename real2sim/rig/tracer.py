"""One seed's cell in Mitsuba, and path-traced pictures of it."""

from collections import defaultdict

import mitsuba as mi
import mujoco
import numpy as np

from real2sim.core.scene import Part, Scene
from real2sim.rig.details import Clutter, HoleMouth, machined_shape
from real2sim.rig.disturbance import ABSENT, Disturbance
from real2sim.rig.materials import (
    GRASP_FINISHES,
    INSERTION_FINISHES,
    Plugin,
    random_finish,
    random_material,
    random_room,
    room_light,
)
from real2sim.sim.model import body_poses, find_id, material_parts
from real2sim.sim.shapes import Shape, drawn_geoms, geom_to_body
from real2sim.sim.world import World

_SAMPLES_PER_PIXEL = 4
_BOUNCES = 4
_NEAR_M = 0.005
_LOOSE_PARTS = 10
_TEXTURE_SPAN = 2.5  # In view widths.
_OPENCV_TO_MITSUBA = np.diag([-1.0, -1, 1, 1])

Pieces = dict[tuple[int, int, Part], list[Shape]]  # By body, material and part.


def _mesh(shapes: list[Shape], material: "mi.Object", texture_span_m: float) -> "mi.Mesh":
    corners_m = np.concatenate([shape.vertices_m[shape.faces] for shape in shapes])
    normals = np.concatenate([shape.normals for shape in shapes])
    # Each face takes its texture from the plane it most nearly lies in.
    plane_axes = np.array([[1, 2], [0, 2], [0, 1]])[np.abs(normals.sum(axis=1)).argmax(axis=1)]
    uv = np.take_along_axis(corners_m, plane_axes[:, None], axis=2) / texture_span_m * [1, -1] + 0.5
    properties = mi.Properties()
    properties["bsdf"] = material
    count = len(corners_m)
    mesh = mi.Mesh("part", 3 * count, count, properties, has_vertex_normals=True, has_vertex_texcoords=True)
    buffers = mi.traverse(mesh)
    buffers["faces"] = np.arange(3 * count, dtype=np.uint32)
    buffers["vertex_positions"] = np.float32(corners_m).ravel()
    buffers["vertex_texcoords"] = np.float32(uv).ravel()
    buffers.update()
    buffers["vertex_normals"] = np.float32(normals).ravel()  # Second, since new positions make Mitsuba recompute them.
    buffers.update()
    return mesh


def _pieces(scene: Scene, world: World, rng: np.random.Generator, disturbance: Disturbance) -> Pieces:
    """Everything that stands still belongs to body 0."""
    model, data = world.model, mujoco.MjData(world.model)
    mujoco.mj_kinematics(model, data)
    rest_poses, parts = body_poses(data), material_parts(scene, model, model.geom_matid)
    host = find_id(model, "material", scene.parts.fixture[0])
    drawn = []
    for geom in drawn_geoms(model):
        body, material, part = int(model.geom_bodyid[geom]), int(model.geom_matid[geom]), Part(parts[geom])
        if part == Part.COVER:  # Clear, as in tasks 2-7.
            continue
        shape = machined_shape(model, geom, part).moved(*geom_to_body(model, geom))
        if model.body_weldid[body] == 0:
            shape, body = shape.moved(rest_poses[body, :3, :3], rest_poses[body, :3, 3]), 0
        drawn.append((body, material, part, shape))
    pieces: Pieces = defaultdict(list)
    if scene.insertion:
        mouth = HoleMouth([shape for *_, part, shape in drawn if part == Part.TARGET], scene.insertion.hole_diameter_m)
        pieces[0, host, Part.FIXTURE] = mouth.chamfer()
    for body, material, part, shape in drawn:
        # No one paints the inside of a hole: it is dark only where light fails to reach.
        key = (body, host, Part.FIXTURE) if world.target_is_hole and part == Part.TARGET else (body, material, part)
        pieces[key].append(mouth.opened(shape) if scene.insertion and body == 0 else shape)
    for source in (rng, disturbance.rng)[: 1 + ("background" in disturbance)]:
        clutter = Clutter(scene, world, source)
        pieces[0, model.nmat, Part.BACKGROUND] += clutter.cable()
        pieces[0, model.nmat + 1, Part.HELD] += [clutter.loose_part() for _ in range(_LOOSE_PARTS // 2)]
        pieces[0, model.nmat + 2, Part.FIXTURE] += [clutter.loose_part() for _ in range(_LOOSE_PARTS // 2)]
    if "foreground" in disturbance:  # Made of the cable's stuff.
        pieces[find_id(model, "body", scene.camera.body), model.nmat, Part.BACKGROUND] += disturbance.foreground(scene)
    return pieces


def _furnish(
    scene: Scene, world: World, rng: np.random.Generator, disturbance: Disturbance
) -> dict[int, list["mi.Mesh"]]:
    """The meshes of each body."""
    host, pieces = find_id(world.model, "material", scene.parts.fixture[0]), _pieces(scene, world, rng, disturbance)
    absent = (Part.FIXTURE if world.target_is_hole else Part.TARGET) if ABSENT in disturbance else None
    finishes: dict[int, str] = {}
    materials, meshes = {}, defaultdict(list)
    for (body, material, part), shapes in pieces.items():
        if material not in materials:
            choices = (INSERTION_FINISHES if world.target_is_hole else GRASP_FINISHES)[part]
            # Nobody sets up a camera that cannot tell the object or the gripper from the table.
            must_show = not world.target_is_hole and part in (Part.TARGET, Part.HELD)
            finishes[material] = random_finish(rng, choices, unlike=finishes.get(host) if must_show else None)
            surface = random_material(rng, part, finishes[material], tint := disturbance.tint())
            if "background" in disturbance and part in (Part.BACKGROUND, Part.FIXTURE):
                # The workpiece or table gets other stains and stickers, and what lies beyond it is replaced.
                finish = finishes[material] if part == Part.FIXTURE else random_finish(disturbance.rng, choices, None)
                surface = random_material(disturbance.rng, part, finish, tint)
            materials[material] = mi.load_dict(surface)
        if part != absent:
            meshes[body].append(_mesh(shapes, materials[material], _TEXTURE_SPAN * scene.view_width_m))
    return meshes


def _sensor(scene: Scene) -> Plugin:
    width, height = scene.image.width, scene.image.height
    fx, _, cx, cy = scene.camera.intrinsics_px(scene.image)
    return {
        "type": "perspective",
        "fov": np.degrees(2 * np.arctan(width / 2 / fx)),
        "principal_point_offset_x": ((width - 1) / 2 - cx) / width,
        "principal_point_offset_y": ((height - 1) / 2 - cy) / height,
        "near_clip": _NEAR_M,
        "film": {"type": "hdrfilm", "width": width, "height": height, "rfilter": {"type": "box"}},
        "sampler": {"type": "multijitter", "sample_count": _SAMPLES_PER_PIXEL},
    }


class Tracer:
    """The generator picks the materials, the room and the clutter."""

    def __init__(
        self, scene: Scene, world: World, rng: np.random.Generator, disturbance: Disturbance | None = None
    ) -> None:
        mi.set_variant("scalar_rgb")  # The only variant that needs neither LLVM nor CUDA on the machine.
        integrator: Plugin = {"type": "path", "max_depth": _BOUNCES}
        disturbance, room = disturbance or Disturbance(frozenset(), np.random.default_rng(0)), random_room(rng)
        if "light" in disturbance:
            other = random_room(disturbance.rng)
            room = other * room.mean() / other.mean() * disturbance.brightness()
        cell: Plugin = {"type": "scene", "integrator": integrator, "sensor": _sensor(scene), "room": room_light(room)}
        meshes = _furnish(scene, world, rng, disturbance)
        cell |= {f"still_{index}": mesh for index, mesh in enumerate(meshes.pop(0))}
        for body, parts in meshes.items():
            cell[f"group_{body}"] = {
                "type": "shapegroup",
                **{f"part_{index}": mesh for index, mesh in enumerate(parts)},
            }
            cell[f"body_{body}"] = {"type": "instance", "group": {"type": "ref", "id": f"group_{body}"}}
        self._moving = list(meshes)
        # A second pass. Depth as an extra output of the first makes Mitsuba seven times slower.
        self._ranging = mi.load_dict({"type": "depth"}) if scene.image.has_depth else None
        fx, fy, cx, cy = scene.camera.intrinsics_px(scene.image)
        rows, columns = np.indices((scene.image.height, scene.image.width))
        self._cosines = (1 + ((columns - cx) / fx) ** 2 + ((rows - cy) / fy) ** 2) ** -0.5
        self._cell = mi.load_dict(cell, parallel=False, optimize=False)
        self._parameters = mi.traverse(self._cell)

    def trace(
        self, body_to_world: np.ndarray, camera_to_world: np.ndarray, seed: int
    ) -> tuple[np.ndarray, np.ndarray | None]:
        """Linear radiance (H, W, 3) and, in an RGB-D scene, depth in metres (H, W).

        Depth is averaged over each pixel, which leaves flying pixels along edges as a real sensor does.
        """
        for body in self._moving:
            self._parameters[f"body_{body}.to_world"] = mi.ScalarTransform4f(body_to_world[body].tolist())
        self._parameters["sensor.to_world"] = mi.ScalarTransform4f((camera_to_world @ _OPENCV_TO_MITSUBA).tolist())
        self._parameters.update()
        image = np.array(mi.render(self._cell, seed=mi.UInt32(seed)))
        if self._ranging is None:
            return image, None
        range_m = np.array(mi.render(self._cell, integrator=self._ranging, seed=mi.UInt32(seed)))[..., 0]
        return image, np.where(range_m > 0, range_m * self._cosines + _NEAR_M, 0).astype(np.float32)
