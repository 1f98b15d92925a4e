"""Where the networks run, and the way there and back."""

from collections.abc import Mapping

import numpy as np
import torch
from torch import Tensor

from real2sim.core.errors import InputError
from real2sim.core.launch import DeviceName, rank_on_machine, ranks_on_machine
from real2sim.core.progress import say

CPU = torch.device("cpu")


def choose_device(name: DeviceName) -> torch.device:
    """Of several ranks on a machine, each gets a GPU of its own, which becomes its current one."""
    if name not in ("auto", "cpu", "cuda"):
        raise InputError(f"--device must be auto, cpu or cuda, but is '{name}'.")
    if name == "cpu" or (name == "auto" and not torch.cuda.is_available()):
        return CPU
    if not torch.cuda.is_available():
        raise InputError(
            f"--device cuda needs an NVIDIA GPU, and torch {torch.__version__} finds none. Check `nvidia-smi` and "
            "CUDA_VISIBLE_DEVICES, or use --device cpu."
        )
    if ranks_on_machine() > (gpus := torch.cuda.device_count()):
        raise InputError(
            f"{ranks_on_machine()} ranks need a GPU each, but this machine has {gpus}. "
            f"Give torchrun --nproc-per-node {gpus}, or use --device cpu."
        )
    if ranks_on_machine() > 1:
        torch.cuda.set_device(rank_on_machine())
    say(f"Using the GPU: {torch.cuda.get_device_name()}.")
    return torch.device("cuda", torch.cuda.current_device())


def moved(values: np.ndarray | Tensor, device: torch.device) -> Tensor:
    """Shares the memory if it is there already. A copy to a GPU does not wait for the work that is queued there."""
    return torch.as_tensor(values).to(device, non_blocking=device.type != "cpu")


def all_moved(arrays: Mapping[str, np.ndarray | Tensor], device: torch.device) -> dict[str, Tensor]:
    return {key: moved(values, device) for key, values in arrays.items()}
