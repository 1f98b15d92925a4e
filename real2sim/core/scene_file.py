"""Reading a scene file, with everything that it refers to."""

import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

from real2sim.core.errors import InputError
from real2sim.core.scene import Scene
from real2sim.core.schema import parse_settings


def _included_files(mjcf: str, folder: Path, files: dict[str, bytes]) -> dict[str, bytes]:
    for include in ElementTree.fromstring(mjcf).iter("include"):
        if (name := include.get("file", "")) not in files:
            files[name] = (folder / name).read_bytes()
            _included_files(files[name].decode("utf-8-sig"), folder, files)
    return files


def _read_values(path: Path, built_in: Mapping[str, Path]) -> dict[str, Any]:
    try:
        values = tomllib.loads(path.read_text(encoding="utf-8-sig"))
        if isinstance(values.get("mjcf"), str):
            model_path = path.parent / values["mjcf"]
            values["mjcf"] = model_path.read_text(encoding="utf-8-sig")
            values["files"] = _included_files(values["mjcf"], model_path.parent, {})
    except (OSError, ValueError, ElementTree.ParseError) as error:
        raise InputError(f"Cannot read the scene {path}: {error}. It and its MJCF must be UTF-8 text.") from error
    if "based_on" not in values:
        return values
    if (base := str(values.pop("based_on"))) not in built_in:
        raise InputError(
            f"{path} is based_on '{base}', which is no built-in scene. Name one of: {', '.join(built_in)}."
        )
    return _read_values(built_in[base], built_in) | values


def read_scene(path: Path, built_in: Mapping[str, Path]) -> Scene:
    """A scene without a `name` takes the file's. One that is `based_on` a built-in scene takes the rest from it."""
    return parse_settings(Scene, {"name": path.stem} | _read_values(path, built_in), path)
