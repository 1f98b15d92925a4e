"""A scene's MJCF as a MuJoCo model, with errors that speak of the scene file."""

from hashlib import sha256
from pathlib import PurePosixPath

import mujoco
import numpy as np

from real2sim.core.errors import InputError
from real2sim.core.scene import Part, Scene
from real2sim.core.scene_file import asset_name


def _fault(scene: Scene, error: ValueError) -> InputError:
    return InputError(f"MuJoCo cannot compile the MJCF of scene '{scene.name}': {error}")


def _load_assets(scene: Scene, spec: mujoco.MjSpec) -> None:
    """Point each asset at the scene's copy of its file, so that MuJoCo reads nothing from disk."""
    contents: dict[str, bytes] = {}

    def carried(folder: str, file: str) -> str:
        if not file:
            return file
        if (name := asset_name(folder, file)) not in scene.files:
            raise InputError(f"The scene '{scene.name}' does not hold the file {name}. Load it from its scene file.")
        # MuJoCo tells files in memory apart by name alone, and caches meshes under it from one model to the next.
        contents[key := sha256(scene.files[name]).hexdigest()[:24] + PurePosixPath(name).suffix] = scene.files[name]
        return key

    for assets, folder in (((*spec.meshes, *spec.hfields), spec.meshdir), (spec.textures, spec.texturedir)):
        for asset in assets:
            if asset.file and not asset.name:
                asset.name = PurePosixPath(asset_name("", asset.file)).stem
            asset.file = carried(folder, asset.file)
    for texture in spec.textures:
        texture.cubefiles = [carried(spec.texturedir, file) for file in texture.cubefiles]
    spec.meshdir = spec.texturedir = ""
    spec.assets = contents


def read_spec(scene: Scene) -> mujoco.MjSpec:
    try:
        spec = mujoco.MjSpec.from_string(scene.mjcf, include=scene.files)
    except ValueError as error:
        raise _fault(scene, error) from error
    _load_assets(scene, spec)
    return spec


def compile_spec(scene: Scene, spec: mujoco.MjSpec) -> mujoco.MjModel:
    try:
        return spec.compile()
    except ValueError as error:
        raise _fault(scene, error) from error


def compile_model(scene: Scene, *, physics_only: bool = False) -> mujoco.MjModel:
    """`physics_only` drops the geoms that collide with nothing, whose poses MuJoCo would compute in every substep."""
    spec = read_spec(scene)
    spec.compiler.discardvisual = physics_only
    return compile_spec(scene, spec)


def find_id(model: mujoco.MjModel, kind: str, name: str) -> int:
    """The index of a named body, material or sensor."""
    index = mujoco.mj_name2id(model, mujoco.mju_str2Type(kind), name)
    if index < 0:
        raise InputError(f"The scene needs a {kind} named '{name}', but its MJCF has none. Add it or correct the name.")
    return int(index)


def material_parts(scene: Scene, model: mujoco.MjModel, material_ids: np.ndarray) -> np.ndarray:
    """The `Part` of each material id, as uint8. Id -1, a geom without a material, is background."""
    parts = {find_id(model, "material", name): part for name, part in scene.parts.by_material().items()}
    return np.array([parts.get(index, Part.BACKGROUND) for index in material_ids], np.uint8)


def body_poses(data: mujoco.MjData) -> np.ndarray:
    """(bodies, 4, 4) body-to-world transforms of a state whose kinematics are up to date."""
    poses = np.tile(np.eye(4), (len(data.xpos), 1, 1))
    poses[:, :3, :3] = data.xmat.reshape(-1, 3, 3)
    poses[:, :3, 3] = data.xpos
    return poses


def mjcf_with_camera(scene: Scene) -> str:
    """The scene's MJCF with its camera in it, for MuJoCo's own renderer and viewer."""
    spec, pose = read_spec(scene), scene.camera.camera_to_body()
    size_px, intrinsics_px = np.array([scene.image.width, scene.image.height]), scene.camera.intrinsics_px(scene.image)
    spec.body(scene.camera.body).add_camera(
        pos=pose[:3, 3],
        xyaxes=[*pose[:3, 0], *-pose[:3, 1]],  # MuJoCo's y is up.
        resolution=size_px,
        sensor_size=size_px / 1000,
        focal_pixel=intrinsics_px[:2],
        principal_pixel=(size_px - 1) / 2 - intrinsics_px[2:],
    )
    spec.visual.global_.offwidth, spec.visual.global_.offheight = size_px
    return str(spec.to_xml())
