"""`real2sim export`."""

import time
from pathlib import Path
from typing import Any

from real2sim.api.wiring import DEFAULT_SCENE, load_pipeline
from real2sim.core.errors import InputError
from real2sim.core.progress import say
from real2sim.core.runs import make_folder, replacing

_LONGEST_SIDE_PX = 8192


def export(
    *,
    out: Path,
    policy: Path | None = None,
    translator: str | None = None,
    scene: str = DEFAULT_SCENE,
    size: tuple[int, int] | None = None,
    depth_size: tuple[int, int] | None = None,
    overwrite: bool = False,
) -> dict[str, Any]:
    """Write preparation, translator and policy as one ONNX file, checked against torch. The guard is not inside.

    :param out: the .onnx file to write.
    :param policy: its folder. By default checkpoints/SCENE/policy.
    :param translator: its folder, or none. By default the one beside the policy.
    :param scene: whose default policy to use.
    :param size: width and height of the camera's frames. By default the calibrated lens's, or else the policy's.
    :param depth_size: width and height of depth that is not aligned to colour. By default the depth lens's.
    :param overwrite: replace the file.
    """
    started_s, out = time.monotonic(), Path(out)
    if out.suffix.lower() != ".onnx" or out.is_dir():
        raise InputError(f"--out needs the name of an .onnx file, but is {out}.")
    if out.exists() and not overwrite:
        raise InputError(f"{out} exists. Choose another --out, or add --overwrite to replace it.")
    for flag, sides in (("--size", size), ("--depth-size", depth_size)):
        if sides and not all(16 <= side <= _LONGEST_SIDE_PX for side in sides):
            raise InputError(f"{flag} takes a width and a height from 16 to {_LONGEST_SIDE_PX}, but is {sides}.")

    from real2sim.models.onnx_file import NO_GUARD, check_onnx, write_onnx

    pipeline = load_pipeline(policy, translator, scene)
    if pipeline.scene.second_camera:
        raise InputError("An ONNX file takes one camera, and this policy has two. Run it with `real2sim infer`.")
    camera, image = pipeline.preparation.camera, pipeline.scene.image
    lens, depth_lens = (camera.lens, camera.depth_lens) if camera else (None, None)
    if depth_size and not image.has_depth:
        raise InputError(f"The policy takes {image} with no depth. Leave out --depth-size.")
    if not (size or lens):
        say(f"No lens is calibrated, so the file takes {image} frames. Give --size for your camera's own.")
    if pipeline.translator and pipeline.translator.spec.origin == "rig":
        say("The translator learned from the rig. For a real camera, train one on that camera's frames.")
    size = size or (lens.size_px if lens else (image.width, image.height))
    depth_size = depth_size or (depth_lens.size_px if depth_lens else size)
    make_folder(out.parent)
    with replacing(out) as path:
        write_onnx(pipeline, path, size, depth_size)
        difference = check_onnx(pipeline, path, size, depth_size)
    say(NO_GUARD)
    found = {"width": size[0], "height": size[1], "action_difference": difference}
    return found | {"out": str(out), "seconds": time.monotonic() - started_s}
