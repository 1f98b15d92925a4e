"""The built-in scenes."""

from pathlib import Path

from real2sim.core.errors import InputError
from real2sim.core.scene import Scene
from real2sim.core.scene_file import read_scene


def load_scene(name_or_path: str | Path) -> Scene:
    """A built-in scene by name, or a scene file."""
    built_in = {path.stem: path for path in sorted(Path(__file__).parent.glob("*.toml"))}
    path = built_in.get(str(name_or_path), Path(name_or_path))
    if not path.is_file():
        raise InputError(f"There is no scene '{name_or_path}'. Give a scene file or one of: {', '.join(built_in)}.")
    return read_scene(path, built_in)
