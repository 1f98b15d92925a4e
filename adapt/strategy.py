"""How Lightning runs the translator: on one device, or by DDP on torchrun's ranks."""

from typing import Any

import torch
from lightning.pytorch.plugins.environments import LightningEnvironment, TorchElasticEnvironment
from lightning.pytorch.strategies import DDPStrategy

from real2sim.core.launch import rank, rank_count
from real2sim.models import ranks


class _NodePerRank(TorchElasticEnvironment):
    """Lightning wants as many ranks on every machine. As a node each, they can be any number."""

    def local_rank(self) -> int:
        return 0

    def node_rank(self) -> int:
        return rank()


class _Strategy(DDPStrategy):
    def broadcast(self, obj: Any, src: int = 0) -> Any:
        """Lightning's own would unpickle what comes from the network."""
        return ranks.from_first(obj)


def placement(device: torch.device) -> dict[str, Any]:
    """The Trainer's arguments."""
    hardware = {"accelerator": device.type, "devices": [device.index] if device.type == "cuda" else 1}
    if rank_count() == 1:
        return hardware | {"plugins": LightningEnvironment()}  # It would take a SLURM job's tasks for ranks.
    # No loss reaches every network. All ranks begin with rank 0's state, and then each keeps its own pool of fakes.
    strategy = _Strategy(
        cluster_environment=_NodePerRank(), find_unused_parameters=True, init_sync=False, forward_sync_buffers=False
    )
    return hardware | {"strategy": strategy, "num_nodes": rank_count(), "use_distributed_sampler": False}
