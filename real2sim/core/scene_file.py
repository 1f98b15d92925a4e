"""Reading a scene file, with everything that it refers to."""

import posixpath
import tomllib
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import partial, reduce
from operator import getitem
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

from real2sim.core.errors import InputError
from real2sim.core.scene import Scene
from real2sim.core.schema import Fault, Keys, parse_settings, refusal, suggestion

MOST_FILE_BYTES = 32 * 2**20  # Of all that an MJCF loads, since each checkpoint holds a copy.
CUBE_FACES = ("right", "left", "up", "down", "front", "back")
_ASSET_FOLDERS = {"mesh": "meshdir", "hfield": "meshdir", "texture": "texturedir"}


def asset_name(folder: str, file: str) -> str:
    """An asset's key in `Scene.files`, from the compiler's folder for its kind and its own `file`."""
    return posixpath.normpath(posixpath.join(folder.replace("\\", "/"), file.replace("\\", "/")))


class _ModelFiles:
    """An MJCF and all that it loads."""

    def __init__(self, path: Path) -> None:
        self.files: dict[str, bytes] = {}
        self._folder, self.text = path.parent, path.read_text(encoding="utf-8-sig")
        self._documents = list(self._with_includes(self.text, path))
        folders: dict[str, str] = {}
        for _, compiler in self._elements("compiler"):
            if "assetdir" in compiler.attrib:
                folders |= dict.fromkeys(_ASSET_FOLDERS.values(), compiler.attrib["assetdir"])
            folders |= compiler.attrib
        for kind, setting in _ASSET_FOLDERS.items():
            for document, asset in self._elements(kind):
                for file in filter(None, (asset.get(f"file{face}") for face in ("", *CUBE_FACES))):
                    self._load(asset_name(folders.get(setting, ""), file), document)

    def _load(self, name: str, document: Path) -> Path:
        """MuJoCo looks beside the main file, and then beside the one that has the name."""
        path = next((path for path in (self._folder / name, document.parent / name) if path.is_file()), None)
        if path is None:
            raise InputError(f"{document} needs the file {self._folder / name}. Put it there, or correct the name.")
        others = sum(len(content) for key, content in self.files.items() if key != name)
        if others + path.stat().st_size > MOST_FILE_BYTES:
            raise InputError(
                f"With {path}, the MJCF's files pass {MOST_FILE_BYTES >> 20} MiB, which is all that a checkpoint "
                "holds. Decimate its meshes, or shrink its textures."
            )
        self.files[name] = path.read_bytes()
        return path

    def _with_includes(self, text: str, path: Path) -> Iterator[tuple[Path, ElementTree.Element]]:
        try:
            root = ElementTree.fromstring(text)
        except ElementTree.ParseError as error:
            raise InputError(f"{path} is not well-formed XML: {error}. Correct it there.") from error
        yield path, root
        for include in root.iter("include"):
            if (name := include.get("file", "")) not in self.files:
                included = self._load(name, path)
                yield from self._with_includes(self.files[name].decode("utf-8-sig"), included)

    def _elements(self, tag: str) -> list[tuple[Path, ElementTree.Element]]:
        return [(path, element) for path, root in self._documents for element in root.iter(tag)]


def _line_of(text: str, keys: Keys) -> int | None:
    """Where a setting starts. One that is not there is placed at its table."""
    lines, start = text.splitlines(keepends=True), 1
    for end in range(1, len(lines) + 1) if keys else ():
        with suppress(tomllib.TOMLDecodeError):  # Inside a value of several lines.
            values = tomllib.loads("".join(lines[:end]))
            with suppress(LookupError, TypeError):
                reduce(getitem, keys, values)  # type: ignore[arg-type]
                return start
            start = end + 1
    return _line_of(text, keys[:-1]) if keys else None


def _read_values(path: Path, built_in: Mapping[str, Path]) -> tuple[dict[str, Any], str]:
    """The settings, and the file's text."""
    try:
        values = tomllib.loads(text := path.read_text(encoding="utf-8-sig"))

        def fault(key: str, message: str) -> InputError:
            return refusal(path, [((key,), message)], partial(_line_of, text))

        if isinstance(values.get("mjcf"), str):
            if not (model_path := path.parent / values["mjcf"].replace("\\", "/")).is_file():
                raise fault("mjcf", f"there is no file {model_path}. Give its path from the scene file's folder.")
            model = _ModelFiles(model_path)
            values |= {"mjcf": model.text, "files": model.files}
    except tomllib.TOMLDecodeError as error:
        raise InputError(
            f"{path} is not valid TOML: {error}. Write each setting once, as key = value, with text in straight "
            "quotes and numbers like 0.5."
        ) from error
    except (OSError, ValueError) as error:
        raise InputError(f"Cannot read the scene {path}: {error}. It and its MJCF must be UTF-8 text.") from error
    if "based_on" not in values:
        return values, text
    if (base := str(values.pop("based_on"))) not in built_in:
        raise fault("based_on", f"'{base}' is no built-in scene. {suggestion(base, built_in)}")
    return _read_values(built_in[base], built_in)[0] | values, text


def _unknown_names(scene: Scene) -> Iterator[Fault]:
    includes = [content for name, content in scene.files.items() if name.lower().endswith((".xml", ".mjcf"))]
    roots = [ElementTree.fromstring(text) for text in includes] + [ElementTree.fromstring(scene.mjcf)]
    wanted = [(("parts", role), "material", names) for role, names in scene.parts]
    for key, camera in zip(("camera", "second_camera"), scene.cameras, strict=False):
        wanted.append(((key, "body"), "body", [camera.body]))
    wanted += [(("grasp", key), "body", names) for key, names in scene.grasp or () if key.endswith("objects")]
    for keys, kind, names in wanted:
        known = [name for root in roots for element in root.iter(kind) if (name := element.get("name"))]
        for name in sorted(set(names) - {*known, "world"}):
            yield keys, f"the MJCF has no {kind} named '{name}'. {suggestion(name, known)}"


def _second_camera(path: Path, name: str, built_in: Mapping[str, Path]) -> Any:
    """It has a scene file of its own, so that calibrating, aligning and recording know only one camera."""
    if not (other := path.parent / name.replace("\\", "/")).is_file():
        raise InputError(f"{path}: second_camera names {other}, and there is no such file. Give that camera's scene.")
    return _read_values(other, built_in)[0].get("camera", {})


def read_scene(path: Path, built_in: Mapping[str, Path]) -> Scene:
    """A scene without a `name` takes the file's. One that is `based_on` a built-in scene takes the rest from it."""
    values, text = _read_values(path, built_in)
    if isinstance(name := values.get("second_camera"), str):
        values["second_camera"] = _second_camera(path, name, built_in)
    scene = parse_settings(Scene, {"name": path.stem} | values, path, partial(_line_of, text))
    if faults := list(_unknown_names(scene)):
        raise refusal(path, faults, partial(_line_of, text))
    return scene
