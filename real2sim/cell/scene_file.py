"""Changing the camera in a user's scene file, and nothing else in it."""

import json
import shutil
import tomllib
from collections.abc import MutableMapping
from contextlib import suppress
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from typing import Any

import tomlkit
from tomlkit.items import Table

from real2sim.core.camera import CameraModel
from real2sim.core.errors import InputError
from real2sim.core.progress import say
from real2sim.core.runs import MODEL_FILE, replacing
from real2sim.core.scene import Scene
from real2sim.core.schema import parse_settings
from real2sim.sim import scenes

_DIGITS = 7  # After the point: 0.1 micrometre.


@dataclass(frozen=True)
class CameraChange:
    backup: Path | None  # None: the file had that camera already.
    outdated: list[Path]  # Model folders.

    def report(self) -> dict[str, Any]:
        """Says what happened, and returns it as part of a command's result."""
        say(f"The scene as it was is kept in {self.backup}." if self.backup else "The scene had this camera already.")
        for folder in self.outdated:
            say(f"Train again, since it has another camera: {folder}")
        return {"backup": str(self.backup) if self.backup else None, "outdated": list(map(str, self.outdated))}


def own_scene(name_or_path: str | Path) -> Scene:
    """The scene in a file that may be edited. Call it before long work, so that a refusal comes early."""
    scene, path, built_in = scenes.load_scene(name_or_path), Path(name_or_path), Path(scenes.__file__).resolve().parent
    if (built_in / f"{name_or_path}.toml").is_file() or path.resolve().is_relative_to(built_in):
        raise InputError(
            f"'{name_or_path}' is a built-in scene, and those are never edited. Write a file cell.toml with the line "
            f'based_on = "{path.stem}", and give that as --scene.'
        )
    return scene


def _rounded(value: Any) -> Any:
    if isinstance(value, tuple):
        return [_rounded(item) for item in value]
    return round(float(value), _DIGITS) + 0.0 if isinstance(value, float) else value


def _update(table: MutableMapping[str, Any], old: dict[str, Any], new: dict[str, Any]) -> None:
    """Only what changed is written, so that the other lines stay as the user wrote them."""
    for key in old.keys() - new.keys():
        del table[key]
    for key, value in new.items():
        if isinstance(value, dict):
            if key not in table:
                table[key] = tomlkit.table() if isinstance(table, Table) else tomlkit.inline_table()
            _update(table[key], old.get(key, {}), value)
        elif _rounded(value) != _rounded(old.get(key)):
            table[key] = _rounded(value)


def _take_ending(table: Any) -> list[Any]:
    """Remove a table's last comments and blank lines. tomlkit counts them in, but they introduce the next table."""
    body, ending = table.value.body if isinstance(table, Table) else [], []
    while body and body[-1][0] is None:
        ending.append(body.pop())
    return (_take_ending(body[-1][1]) if body else []) + ending[::-1]


def _outdated(before: Scene, after: Scene) -> list[Path]:
    """The models with another camera, among those that have the scene's name or fitted it until now."""
    folders = []
    for path in sorted(Path("checkpoints").rglob(MODEL_FILE)):
        with suppress(OSError, ValueError, KeyError, TypeError):  # It has no scene, or no command could load it.
            scene = Scene.model_validate(json.loads(path.read_bytes())["spec"]["scene"])
            if scene.camera != after.camera and (scene.name == after.name or not scene.differences(before)):
                folders.append(path.parent)
    return folders


def back_up(path: Path) -> Path:
    """Copy a file to the first NAME.N.bak that is free."""
    backup = next(free for n in count(1) if not (free := Path(f"{path}.{n}.bak")).exists())
    shutil.copy2(path, backup)
    return backup


def write_camera(scene_path: Path, camera: CameraModel) -> CameraChange:
    """Comments and layout stay, and the file as it was is kept as NAME.toml.N.bak."""
    before, original = own_scene(scene_path), scene_path.read_bytes()
    text = original.decode("utf-8-sig").replace("\r\n", "\n")
    document: Any = tomlkit.parse(text)
    old, new = (model.model_dump(exclude_defaults=True) for model in (before.camera, camera))
    if "camera" not in document:  # It came from the scene that this one is based on.
        document["camera"], old = tomlkit.table(), {}
    ending = _take_ending(table := document["camera"])
    _update(table, old, new)
    if ending:
        table.value.body.extend(ending)
    if (edited := document.as_string()) == text:
        return CameraChange(None, _outdated(before, before))

    with replacing(scene_path.resolve()) as partial:  # Resolved, so that a link stays a link.
        partial.write_text(edited, encoding="utf-8", newline="\r\n" if b"\r\n" in original else "\n")
        parse_settings(CameraModel, tomllib.loads(edited)["camera"], "The new camera")  # Or the scene would not load.
        shutil.copymode(scene_path, partial)
        backup = back_up(scene_path)
    return CameraChange(backup, _outdated(before, scenes.load_scene(scene_path)))
