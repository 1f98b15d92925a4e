"""`real2sim import`."""

from pathlib import Path
from typing import Any, Literal

from real2sim.core.errors import InputError
from real2sim.core.progress import say
from real2sim.core.runs import RESUME_FILE, check_training_folder, make_folder

_THEIR_SIZE_PX = 256, 256


def import_cyclegan(
    source: Path,
    second: Path | None = None,
    /,
    *,
    out: Path,
    real_to_sim: Literal["G_A", "G_B"] = "G_A",
    epoch: str = "latest",
    scene: str | None = None,
    size: tuple[int, int] | None = None,
    flip_real: Literal["none", "vertical", "horizontal", "both"] = "none",
    overwrite: bool = False,
) -> dict[str, Any]:
    """Make a translator from the ResNet generators of junyanz's pytorch-CycleGAN-and-pix2pix.

    Only weights are read, so no code in the files can run.

    :param source: a checkpoint folder, or one generator's .pth file. A file whose name ends in neither G_A nor G_B
        counts as G_A.
    :param second: the other generator's file.
    :param out: the translator's folder.
    :param real_to_sim: G_A if trainA held the real frames, and G_B if trainB did.
    :param epoch: which EPOCH_net_G_A.pth and EPOCH_net_G_B.pth to take from a folder.
    :param scene: the scene whose renders were the sim domain. The translator then fits that scene's policies.
    :param size: width and height to run at, with no scene. By default 256 256.
    :param flip_real: for a camera that is mirrored or upside down against the real frames of the training.
    :param overwrite: replace the model in the output folder.
    """
    from real2sim.core.camera import ImageFormat
    from real2sim.core.schema import parse_settings
    from real2sim.models.checkpoint import TranslatorSpec, save_model
    from real2sim.models.cyclegan_files import find_generators, read_generator
    from real2sim.models.generators import Domain, Generators
    from real2sim.models.preparation import Preparation
    from real2sim.sim.scenes import load_scene

    if real_to_sim not in ("G_A", "G_B"):
        raise InputError(f"--real-to-sim must be G_A or G_B, but is {real_to_sim!r}.")
    out, cell = Path(out), load_scene(scene) if scene else None
    check_training_folder(out, resume=False, overwrite=overwrite)
    if cell and size:
        raise InputError("The scene sets the image's size. Leave out --size.")
    if cell and cell.image.has_depth:
        raise InputError(f"The scene '{cell.name}' has depth, but these generators take RGB. Give an RGB --scene.")
    wanted = dict(zip(("width", "height"), size or _THEIR_SIZE_PX, strict=True))
    image = cell.image if cell else parse_settings(ImageFormat, wanted, "--size")

    found = find_generators([Path(path) for path in (source, second) if path], str(epoch))
    files: dict[Domain, Path] = {"sim" if name == real_to_sim else "real": path for name, path in found.items()}
    read = {to: read_generator(path) for to, path in files.items()}
    spec = TranslatorSpec(
        steps=0,  # The files say nothing of their training.
        seed=0,
        learning_rate=0,
        frames_sha256="",
        preset="reference",
        scene=cell,
        preparation=Preparation.for_scene(cell, flip_real) if cell else Preparation(image=image, flip=flip_real),
        origin="camera",
        imported={to: shape for to, (shape, _) in read.items()},
    )
    generators = Generators(spec.preset, image, anchored=False, imported=spec.imported)
    for to, (shape, weights) in read.items():
        generators.towards(to).load_state_dict(weights)
        say(f"{files[to]} has {shape.blocks} blocks, and is taken to translate to {to}.")
    if len(files) == 1:
        say("The translator has no other direction.")
    make_folder(out)
    save_model(out, spec, generators)
    (out / RESUME_FILE).unlink(missing_ok=True)  # Resuming the run that was overwritten would undo the import.
    directions = {"real_to_sim": files.get("sim"), "sim_to_real": files.get("real")}
    size_px = {"width": image.width, "height": image.height}
    return {key: path and str(path) for key, path in directions.items()} | size_px | {"out": str(out)}
