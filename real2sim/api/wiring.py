"""Choices that several commands make in the same way."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from real2sim.core.progress import say
from real2sim.core.runs import MODEL_FILE, default_model_folder

if TYPE_CHECKING:
    from real2sim.core.devices import Camera, Robot
    from real2sim.core.scene import Scene
    from real2sim.models.pipeline import Pipeline

DEFAULT_SCENE = "insertion"


def model_folder(given: Path | str | None, scene: str, kind: str) -> Path:
    """The given folder, or the one where a trainer leaves that scene's model by default."""
    if given is not None:
        return Path(given)
    from real2sim.sim.scenes import load_scene

    return default_model_folder(load_scene(scene).name, kind)


def load_pipeline(policy: Path | None, translator: str | None, scene: str, *, translate: bool = True) -> "Pipeline":
    """With no `translator` named, use the one beside the policy, else the scene's default one.

    A policy that was trained with a translator never runs without one unless "none" says so.
    """
    from real2sim.models.checkpoint import PolicySpec, read_spec
    from real2sim.models.pipeline import Pipeline

    policy = model_folder(policy, scene, "policy")
    spec, _ = read_spec(policy, PolicySpec)
    folder = None
    if translator is None and translate:
        places = policy.absolute().parent / "translator", default_model_folder(spec.scene.name, "translator")
        folder = next((place for place in places if (place / MODEL_FILE).exists()), None)
        if folder is None and spec.translator_sha256:
            folder = places[0]  # Loading it fails, and says what to do.
        say(f"Using the translator in {folder}." if folder else "Found no translator, so the policy sees raw frames.")
    elif translator is not None and str(translator) != "none":
        folder = Path(translator)
    pipeline = Pipeline(policy, folder)
    if pipeline.translator and spec.translator_sha256 not in (None, pipeline.translator.sha256):
        say("This is not the translator that the policy was trained with. Retrain the policy for the best result.")
    return pipeline


@contextmanager
def open_devices(
    camera: str, scene: "Scene", seed: int, depth_scale_m: float | None
) -> Iterator[tuple["Camera", "Robot | None"]]:
    """The rig is a camera and a robot. Any other camera comes with no robot, so nothing moves."""
    from real2sim.core.devices import rig_seed

    if (cell := rig_seed(camera)) is not None:
        from real2sim.rig.cell import Rig

        rig = Rig(scene, cell, seed)
        yield rig, rig
    else:
        from real2sim.deploy.cameras import open_camera

        with open_camera(camera, scene.control_hz, depth_scale_m) as opened:
            yield opened, None
