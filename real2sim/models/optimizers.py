"""How the trainers change weights."""

from collections.abc import Iterable, Sequence

import torch
from torch import Tensor, nn
from torch.optim import Adam, Optimizer

from real2sim.core.errors import TrainingDiverged
from real2sim.models import ranks
from real2sim.models.tensors import fast_dtype

_MOMENTUM = 0.9
_WEIGHT_DECAY = 0.02


def _orthogonalised(matrix: Tensor) -> Tensor:
    """The matrix with all its singular values near 1, by Newton-Schulz iteration."""
    if matrix.shape[0] > matrix.shape[1]:
        return _orthogonalised(matrix.T).T
    matrix = (matrix / (matrix.norm() + 1e-12)).to(fast_dtype(matrix.device))
    for _ in range(4):
        gram = matrix @ matrix.T
        matrix = torch.addmm(matrix, torch.addmm(gram, gram, gram, beta=-4.775, alpha=2.0315), matrix, beta=3.4445)
    return matrix


class Muon(Optimizer):
    """Muon, scaled to take Adam's learning rates.

    torch's own takes no convolution kernels, and always computes in bfloat16, which many CPUs only emulate.
    """

    def __init__(self, parameters: Iterable[Tensor]) -> None:
        super().__init__(parameters, {"lr": 0.0})

    @torch.no_grad()
    def step(self, closure: None = None) -> None:  # type: ignore[override]
        (group,) = self.param_groups
        rate = group["params"][0].new_ones(()) * group["lr"]
        kept = 1 - rate * _WEIGHT_DECAY
        for weight in group["params"]:
            if weight.grad is None:
                continue
            if weight not in self.state:
                self.state[weight]["momentum"] = torch.zeros_like(weight)
            momentum = self.state[weight]["momentum"].lerp_(weight.grad, 1 - _MOMENTUM)
            direction = weight.grad.lerp(momentum, _MOMENTUM).movedim(1, -1)  # Channels-last, so rows need no copy.
            update = _orthogonalised(direction.reshape(len(weight), -1))
            size = 0.2 * max(update.shape) ** 0.5
            weight.mul_(kept).movedim(1, -1).addcmul_(update.reshape(direction.shape), rate, value=-size)


def muon_and_adam(network: nn.Module) -> list[Optimizer]:
    """Muon for hidden weights. Adam for biases and for layers named `head`, which Muon's even steps suit badly."""
    hidden: list[Tensor] = []
    rest: list[Tensor] = []
    for name, parameter in network.named_parameters():
        (hidden if parameter.ndim > 1 and "head" not in name else rest).append(parameter)
    return [Muon(hidden), Adam(rest, betas=(0.9, 0.99), fused=True)]


def descend(optimizers: Sequence[Optimizer], loss: Tensor, learning_rate: float | Tensor) -> None:
    """One update of these optimizers' parameters, by the mean of the ranks' gradients."""
    groups = [group for optimizer in optimizers for group in optimizer.param_groups]
    parameters = [parameter for group in groups for parameter in group["params"]]
    for group in groups:
        group |= {"lr": learning_rate, "capturable": loss.is_cuda and torch.cuda.is_current_stream_capturing()}
    for parameter in parameters:
        parameter.grad = None
    loss.backward(inputs=parameters)
    ranks.average([parameter.grad for parameter in parameters if parameter.grad is not None])
    for optimizer in optimizers:
        optimizer.step()


def require_finite(tensors: Iterable[Tensor], step: int) -> None:
    """Call it before weights are used or saved. A NaN stays in them, so no update has to wait for a GPU to look."""
    if not torch.stack([tensor.isfinite().all() for tensor in tensors]).all():
        raise TrainingDiverged(step)


def checked_losses(losses: dict[str, Tensor], network: nn.Module, step: int) -> dict[str, float]:
    """Their means over the ranks. If these or the weights are not finite, every rank stops here."""
    means = torch.stack(list(losses.values())).detach()
    ranks.average([means])
    require_finite([means, *network.parameters()], step)
    return dict(zip(losses, means.tolist(), strict=True))


def warm_then_decay(fraction_done: float) -> float:
    """The share of the full learning rate: a short warm-up, a plateau, and a straight fall over the last two thirds."""
    return min(0.05 + fraction_done / 0.02, 1.0, 1.5 * (1 - fraction_done))
