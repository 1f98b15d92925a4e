"""The translator's losses, on network tensors."""

import torch
from torch import Tensor
from torch.nn import functional

from real2sim.models.generators import PATCH_PX, to_patches

_MASK_WEIGHT = 0.4
_ABSOLUTE_SHARE = 0.3  # Beside the squared error. It keeps flat areas clean.
_WINDOW_PX = 16


def least_squares(scores: Tensor, target: float) -> Tensor:
    return (scores.float() - target).square().mean()


def absolute(pixels: Tensor, target: Tensor) -> Tensor:
    return functional.l1_loss(pixels.float(), target)


def _emphasis(mask_patches: Tensor) -> Tensor:
    """(N, H / 4, W / 4) weights: high round the target and along the held part's outline, where precision is won."""
    shares = mask_patches.unflatten(3, (PATCH_PX**2, -1)).mean(dim=3).permute(0, 3, 1, 2)
    near_target, near_held, near_other = functional.max_pool2d(
        torch.cat([shares, 1 - shares[:, 1:]], 1), 3, 1, 1
    ).unbind(1)
    return 0.5 + 8 * (near_target > 0) + 2 * (near_held + near_other - 1)


def paired(image_patches: Tensor, logits: Tensor, plain: Tensor, masks: Tensor) -> tuple[Tensor, Tensor]:
    """For each translation whose answer is known, the image loss and the mask loss."""
    mask_patches = to_patches(masks)
    weights = _emphasis(mask_patches)
    misses = (image_patches.float() - to_patches(plain)).abs()
    # The absolute error alone would erase a thin crescent of the hole whose place is in doubt, and so shift the peg.
    image_errors = misses * (_ABSOLUTE_SHARE + misses)
    mask_errors = functional.binary_cross_entropy_with_logits(logits.float(), mask_patches, reduction="none")
    return (image_errors.mean(dim=3) * weights).mean(dim=(1, 2)), _MASK_WEIGHT * (
        mask_errors.mean(dim=3) * weights
    ).mean(dim=(1, 2))


def _edges(pixels: Tensor) -> Tensor:
    coarse = functional.avg_pool2d(pixels.float(), 2)
    across, down = coarse.diff(dim=3)[:, :, :-1], coarse.diff(dim=2)[:, :, :, :-1]
    return (across.square() + down.square()).sum(dim=1, keepdim=True).add(1e-4).sqrt()


def structure(translation: Tensor, source: Tensor) -> Tensor:
    """One minus the local correlation of edge strength: 0 when outlines stay in place, whatever their colours."""
    a, b = _edges(translation), _edges(source)
    moments = functional.avg_pool2d(torch.cat([a, b, a * a, b * b, a * b], dim=1), _WINDOW_PX // 2, _WINDOW_PX // 4)
    mean_a, mean_b, aa, bb, ab = moments.unbind(dim=1)
    floor = 1e-3  # Two flat patches agree.
    return 1 - ((ab - mean_a * mean_b + floor) * ((aa - mean_a**2 + floor) * (bb - mean_b**2 + floor)).rsqrt()).mean()


def grid(change: Tensor) -> Tensor:
    """How much a generator's change repeats from patch to patch, which shows as a faint 4 px grid."""
    patches = to_patches(change.float())
    repeated = functional.avg_pool2d(patches.permute(0, 3, 1, 2), 4).unflatten(1, (PATCH_PX**2, -1))
    return (repeated - repeated.mean(dim=1, keepdim=True)).abs().mean()
