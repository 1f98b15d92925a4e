"""`real2sim train-cyclegan`."""

import hashlib
import shutil
import time
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from real2sim.api.record import record_or_stop
from real2sim.api.wiring import DEFAULT_SCENE, model_folder
from real2sim.core.errors import InputError, require_positive, require_seed
from real2sim.core.launch import DeviceName
from real2sim.core.progress import say

if TYPE_CHECKING:
    import numpy as np

    from real2sim.core.scene import Scene
    from real2sim.models.preparation import Preparation

# Steps and learning rate of each way to train.
RECIPES = {"scene": (2400, 0.012), "folders": (1000, 0.0007), "reference": (40_000, 0.0002)}
_MOST_PIXELS = 2000 * 128 * 128  # Of each domain, held in memory. More frames are thinned evenly.


def find_domain(name: str) -> Path | None:
    """A folder under data/, or any path. None for the names that stand for the rig and the scene when there is none."""
    from real2sim.frames.search import source_exists

    for path in (Path("data") / name, Path(name)):
        # In a checkout, ./sim is the simulator's source.
        if source_exists(path) and not (path / "__init__.py").exists():
            return path
    if name not in ("real", "sim"):
        raise InputError(f"Neither {Path('data') / name} nor {name} exists. Give --domains two folders of frames.")
    return None


def rig_recording(scene: str, cell: "Scene") -> Path:
    """Frames of rig 0, recorded on first use."""
    folder = Path("data") / f"rig-{cell.name}-{cell.fingerprint()}"
    say(f"There is no data/real, so this trains on the rig, a simulated stand-in for a real cell. Its frames: {folder}")
    if not folder.exists():
        partial = folder.with_name(f".partial-{folder.name}")
        shutil.rmtree(partial, ignore_errors=True)
        record_or_stop(camera="rig", out=partial, scene=scene)
        partial.rename(folder)
    return folder


def _load(
    source: Path, domain: Literal["real", "sim"], preparation: "Preparation", depth_scale_m: float | None
) -> "tuple[dict[str, np.ndarray], dict[str, Any]]":
    """The prepared frames, and what a translator's spec says of where they came from."""
    from real2sim.frames.search import domain_folder
    from real2sim.frames.source import open_frames

    path = domain_folder(source, domain)
    files, image = open_frames(path, depth_scale_m), preparation.image
    images = preparation.batch(files.spread(_MOST_PIXELS // (image.width * image.height), preparation.needed))
    say(f"Using {len(images['rgb'])} of the {len(files)} {'rig ' * (files.origin == 'rig')}frames in {path}.")
    capture = files.capture_settings()
    return images, {"origin": files.origin, "capture": capture and capture.model_dump(mode="json")}


def _rig_frames(
    scene: str, cell: "Scene", preparation: "Preparation", depth_scale_m: float | None
) -> "tuple[dict[str, np.ndarray], dict[str, Any]]":
    """`_load` for the rig. Rank 0 records it and sends the frames, since other machines may not see its disk."""
    from real2sim.models import ranks
    from real2sim.models.tensors import as_arrays, as_tensors

    def recorded() -> tuple[dict[str, Any], dict[str, Any]]:
        images, source = _load(rig_recording(scene, cell), "real", preparation, depth_scale_m)
        return as_tensors(images), source

    images, source = ranks.on_first(recorded)
    return as_arrays(images), source


def train_cyclegan(
    *,
    domains: tuple[str, str] = ("real", "sim"),
    scene: str | None = None,
    steps: int | None = None,
    out: Path | None = None,
    seed: int = 0,
    resume: bool = False,
    overwrite: bool = False,
    preset: Literal["small", "reference"] = "small",
    flip_real: Literal["none", "vertical", "horizontal", "both"] = "none",
    size: tuple[int, int] | None = None,
    depth_range: tuple[float, float] | None = None,
    depth_scale: float | None = None,
    learning_rate: float | None = None,
    device: DeviceName = "auto",
) -> dict[str, Any]:
    """Train the translators between real and simulated frames.

    :param domains: the real and the sim frames, each a folder under data/ or any path. With no such folder, real
        means the rig and sim means the scene's renders.
    :param scene: a built-in scene or a scene file. By default insertion, or none if the sim domain is a folder.
    :param steps: by default 2400 with a scene, 1000 without, and 40000 for the reference preset.
    :param out: by default checkpoints/SCENE/translator.
    :param seed: the same seed gives the same weights on the same machine.
    :param resume: continue a stopped run. Give the flags that it was started with.
    :param overwrite: replace what is in the output folder.
    :param preset: reference is the original ResNet-9 recipe, which takes hours on a CPU.
    :param flip_real: for a camera that is mirrored or upside down. The live loop then flips too.
    :param size: width and height to train at, with no scene. By default 128 128.
    :param depth_range: near and far in metres, to train on RGB-D with no scene.
    :param depth_scale: metres per unit in depth files. By default a recording's own, else 0.001.
    :param learning_rate: by default 0.012 with a scene, 0.0007 without, and 0.0002 for the reference preset.
    :param device: auto is an NVIDIA GPU if there is one, and else the CPU.
    """
    started_s = time.monotonic()

    from real2sim.api.training import finished_run, has_work
    from real2sim.core.camera import ImageFormat
    from real2sim.core.schema import parse_settings
    from real2sim.models import ranks
    from real2sim.models.checkpoint import TranslatorSpec
    from real2sim.models.device import choose_device
    from real2sim.models.preparation import Preparation

    with ranks.joined():
        # Only now, since the simulator counts its threads when it is imported, and joining shares them out.
        from real2sim.cell.proof import require_solvable
        from real2sim.sim.scenes import load_scene

        with ranks.together():
            require_positive(steps=steps, learning_rate=learning_rate)
            require_seed(seed)
            if domains[0] == "sim" or domains[1] == "real":
                raise InputError("--domains takes the real frames first and the sim frames second. Swap them.")
            real_path, sim_path = (find_domain(str(name)) for name in domains)
            has_scene = scene or not (real_path and sim_path)
            cell = load_scene(scene or DEFAULT_SCENE).by_camera()[0] if has_scene else None
            if cell and (size or depth_range):
                raise InputError("The scene sets the image's size and depth. Leave out --size and --depth-range.")
            wanted = dict(zip(("width", "height"), size or (), strict=False), depth_range_m=depth_range)
            image = cell.image if cell else parse_settings(ImageFormat, wanted, "The command line")
            out, chosen = model_folder(out, scene or DEFAULT_SCENE, "translator"), choose_device(device)
        if not has_work(out, "translator", chosen, resume=resume, overwrite=overwrite):
            return finished_run(out, TranslatorSpec, started_s)

        ranks.require_same({"whether it has a folder of real frames": bool(real_path)})
        preparation = Preparation.for_scene(cell, flip_real) if cell else Preparation(image=image, flip=flip_real)
        with ranks.together():
            if cell:
                require_solvable(cell)
            if real_path:
                real, source = _load(real_path, "real", preparation, depth_scale)
            sim = _load(sim_path, "sim", Preparation(image=image), depth_scale)[0] if sim_path else {}
        if cell and not real_path:
            real, source = _rig_frames(scene or DEFAULT_SCENE, cell, preparation, depth_scale)
        digest = hashlib.sha256()
        for array in (*real.values(), *sim.values()):
            digest.update(array.tobytes())
        default_steps, default_rate = RECIPES[preset if preset == "reference" else "scene" if cell else "folders"]
        spec = TranslatorSpec(
            steps=steps or default_steps,
            seed=seed,
            learning_rate=learning_rate or default_rate,
            preset=preset,
            scene=cell,
            preparation=preparation,
            frames_sha256=digest.hexdigest(),
            **source,
        )

        from real2sim.adapt.train import train_translator

        train_translator(out, spec, real, sim or None, chosen, resume=resume)
        return finished_run(out, TranslatorSpec, started_s)
