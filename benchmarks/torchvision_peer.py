"""Frames a second of torchvision's ImageFolder and DataLoader, from a folder's path to one batch of cropped images."""

import time
from pathlib import Path

from speed_timing import CORES


def load(folder: Path, stride: int, side_px: int, tuned: bool) -> dict[str, float]:
    """:param tuned: decode with torchvision.io in the place of Pillow, and resize as uint8 with SIMD."""
    import torch
    from torch.utils.data import DataLoader, Subset
    from torchvision.datasets import ImageFolder
    from torchvision.io import decode_image
    from torchvision.transforms import v2

    steps = [v2.CenterCrop(1080), v2.Resize(side_px)]  # In this order there is less to resize.
    started_s = time.perf_counter()
    if tuned:
        files = ImageFolder(folder, v2.Compose(steps), loader=decode_image)
    else:
        files = ImageFolder(folder, v2.Compose([*steps, v2.PILToTensor()]))
    some = Subset(files, range(0, len(files), stride))
    # A copy gives back the shared memory, which holds a file descriptor.
    loader = DataLoader(some, min(32, -(-len(some) // CORES)), num_workers=CORES, multiprocessing_context="fork")
    images = torch.cat([batch.clone() for batch, _ in loader])
    return {f"{CORES} workers": len(images) / (time.perf_counter() - started_s)}
