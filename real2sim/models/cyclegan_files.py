"""Reading the generators that junyanz/pytorch-CycleGAN-and-pix2pix saves."""

import hashlib
import io
import re
from collections.abc import Sequence
from pathlib import Path

import torch
from torch import Tensor

from real2sim.core.errors import InputError
from real2sim.core.schema import parse_settings
from real2sim.models.generators import Imported, ImportedGenerator

_NAMES = ("G_A", "G_B")
_STATISTICS = ("running_mean", "running_var", "num_batches_tracked")  # Old versions saved them, but never used them.
# What a key gives away, tried in this order.
_OTHER_NETWORKS = {
    r"model\.model\..*": "a U-Net generator",
    r".*\.filt": "an anti-aliased CUT generator (CUT's fit only with --no_antialias --no_antialias_up)",
    r"(model|net)\.0\.weight": "a discriminator, or a generator with no reflection padding",
    r"model\.2\.weight": "a generator with batch norm",
}


def _files_in(folder: Path, epoch: str) -> list[Path]:
    if files := [path for name in (*_NAMES, "G") if (path := folder / f"{epoch}_net_{name}.pth").is_file()]:
        return files
    epochs = sorted({path.name.partition("_net_")[0] for path in folder.glob("[!.]*_net_G*.pth")})
    fix = f"Give one of these as --epoch: {', '.join(epochs)}." if epochs else "Name the generators' files instead."
    raise InputError(f"{folder} has no {epoch}_net_G_A.pth or {epoch}_net_G_B.pth. {fix}")


def find_generators(sources: Sequence[Path], epoch: str) -> dict[str, Path]:
    """The files of G_A and G_B, as far as there are any. One whose name says neither takes the first that is free."""
    files = [path for source in sources for path in (_files_in(source, epoch) if source.is_dir() else [source])]
    named = {name: path for path in files for name in _NAMES if path.stem.endswith(name)}
    unnamed = [path for path in files if not path.stem.endswith(_NAMES)]
    found = named | dict(zip((name for name in _NAMES if name not in named), unnamed, strict=False))
    if len(found) < len(files):
        raise InputError(f"Give at most one G_A and one G_B, but these were found: {', '.join(map(str, files))}.")
    return found


def _read_weights(path: Path, content: bytes) -> dict[str, Tensor]:
    try:
        saved = torch.load(io.BytesIO(content), map_location="cpu", weights_only=True)
    except Exception as error:  # Stray bytes fail in the unpickler with errors of any kind.
        raise InputError(
            f"{path} is damaged, or holds more than weights, and code in a file is never run. "
            "Copy it again, or save it with torch.save(generator.state_dict(), path)."
        ) from error
    if not isinstance(saved, dict) or not all(isinstance(k, str) and isinstance(v, Tensor) for k, v in saved.items()):
        raise InputError(f"{path} is no bare state dict. Save it with torch.save(generator.state_dict(), path).")
    return {
        # Dropout has no weights and is off in use, but it moves a block's second convolution down by one.
        key.removeprefix("module.").replace(".conv_block.6.", ".conv_block.5."): value
        for key, value in saved.items()
        if not key.endswith(_STATISTICS)
    }


def _unsupported(path: Path, what: str) -> InputError:
    return InputError(
        f"{path} holds {what}. Only RGB ResNet generators with instance norm can be imported (--netG resnet_9blocks "
        "or resnet_6blocks, --norm instance). Give such a file, or train a translator with `real2sim train-cyclegan`."
    )


def read_generator(path: Path) -> tuple[Imported, dict[str, Tensor]]:
    """A generator's shape, and weights that fit an ImportedGenerator of that shape."""
    if not path.is_file():
        raise InputError(f"{path} does not exist. Give a checkpoint folder, or a file such as latest_net_G_A.pth.")
    content = path.read_bytes()
    weights = _read_weights(path, content)
    for pattern, network in _OTHER_NETWORKS.items():
        if any(re.fullmatch(pattern, key) for key in weights):
            raise _unsupported(path, network)
    stem, blocks = weights.get("model.1.weight"), sum(key.endswith(".conv_block.1.weight") for key in weights)
    if stem is None or stem.ndim != 4 or not blocks:
        raise _unsupported(path, "a network of an unknown kind")
    if stem.shape[1] != 3:
        raise _unsupported(path, f"a generator for {stem.shape[1]}-channel images")
    if "model.1.bias" not in weights:
        raise _unsupported(path, "a generator with no norm")
    facts = {"blocks": blocks, "width": len(stem), "file_sha256": hashlib.sha256(content).hexdigest()}
    shape = parse_settings(Imported, facts, path)
    with torch.device("meta"):
        expected = ImportedGenerator(shape).state_dict()
    ours, theirs = ({(key, value.shape) for key, value in state.items()} for state in (expected, weights))
    if ours != theirs:
        raise _unsupported(path, f"a ResNet that differs from the published one in {min(ours ^ theirs)[0]}")
    if not all(value.isfinite().all() for value in weights.values()):
        raise InputError(f"{path} has weights that are NaN or infinite, so its training diverged. Try another --epoch.")
    return shape, weights
