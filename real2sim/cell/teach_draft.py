"""A robot file while it is taught. Each finished part is saved, and no arm moves by it until a check has passed."""

from pathlib import Path
from typing import Any

import tomlkit

from real2sim.cell.scene_file import back_up
from real2sim.core.errors import InputError
from real2sim.core.progress import say
from real2sim.core.robot_file import FORMAT_VERSION, RobotFile, read_robot_values
from real2sim.core.runs import make_folder, replacing
from real2sim.core.schema import Settings, parse_settings


class Draft:
    """An earlier file is left alone until the first change, and is then kept as NAME.toml.N.bak."""

    def __init__(self, path: Path, *, anew: bool) -> None:
        self.path, self._is_earlier = path, path.exists()
        self.backup: Path | None = None
        self._document = tomlkit.document()
        if self._is_earlier and not anew:
            if "arm" not in read_robot_values(path):
                raise InputError(f"{path} is no robot file. Choose another --robot-file.")
            self._document = tomlkit.parse(path.read_text(encoding="utf-8-sig"))

    @property
    def values(self) -> dict[str, Any]:
        return self._document.unwrap()

    def robot(self) -> RobotFile:
        return parse_settings(RobotFile, self.values, self.path)

    def is_whole(self) -> bool:
        """Not yet if a part is missing, or if the limits are those of another start."""
        try:
            self.robot()
        except InputError:
            return False
        return True

    def forget(self, *keys: str) -> None:
        """With no keys, everything. The file follows at the next `save`."""
        for key in keys or list(self._document):
            self._document.pop(key, None)

    def note(self, **values: Any) -> None:
        """The file follows at the next `save`."""
        for key, value in ({"format_version": FORMAT_VERSION} | values).items():
            plain = value.model_dump(mode="json", exclude_none=True) if isinstance(value, Settings) else value
            if self.values.get(key) != plain:
                self._document[key] = plain

    def save(self, **values: Any) -> None:
        self.note(**values)
        make_folder(self.path.parent)
        if self._is_earlier:
            self.backup, self._is_earlier = back_up(self.path), False
            say(f"The robot file as it was is kept in {self.backup}.")
        with replacing(self.path.resolve()) as partial:  # Resolved, so that a link stays a link.
            partial.write_text(self._document.as_string(), encoding="utf-8")
