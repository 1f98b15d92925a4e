"""Output folders: atomic writes, and the rule that nothing finished is replaced unasked."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from real2sim.core.errors import InputError

MODEL_FILE = "model.json"  # Written last: a folder that has it holds a finished model.
RESUME_FILE = "resume.pt"


def default_model_folder(scene_name: str, kind: str) -> Path:
    return Path("checkpoints") / scene_name / kind


def make_folder(folder: Path) -> None:
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"Cannot make the folder {folder}: {error.strerror}. Choose another place.") from error


def make_empty_folder(folder: Path) -> None:
    make_folder(folder)
    if any(folder.iterdir()):
        raise InputError(f"{folder} is not empty, and its files could be lost. Choose another --out, or empty it.")


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yields a path to write. It takes the place of `path` when the block ends, so a kill leaves no half file."""
    partial = path.with_name(f".partial-{path.name}")
    try:
        yield partial
        with partial.open("rb+") as file:
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def check_training_folder(folder: Path, *, resume: bool, overwrite: bool) -> bool:
    """Refuse to train over earlier work unasked. Returns whether there is anything left to train."""
    finished, unfinished = (folder / MODEL_FILE).exists(), (folder / RESUME_FILE).exists()
    if resume and overwrite:
        raise InputError("--resume continues a run and --overwrite starts it again. Give one of them.")
    if unfinished and not (resume or overwrite):
        raise InputError(f"{folder} holds an unfinished run. Add --resume to continue, or --overwrite to start again.")
    if finished and not (resume or overwrite):
        raise InputError(f"{folder} holds a finished model. Choose another --out, or add --overwrite to replace it.")
    return not (resume and finished and not unfinished)
