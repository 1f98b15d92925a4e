"""The translator's losses, on network tensors."""

from typing import Any, NamedTuple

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


class Answers(NamedTuple):
    """What some translations should come to, in patches."""

    plain: Tensor
    masks: Tensor  # 0 or 1.
    weights: Tensor  # (N, H / 4, W / 4)


def _emphasis(mask_patches: Tensor) -> Tensor:
    """High round the target and along the held part's outline, where precision is won."""
    shares = mask_patches.unflatten(3, (PATCH_PX**2, -1)).mean(dim=3).permute(3, 0, 1, 2)
    # With the images for channels, since torch vectorises pooling across channels only.
    shares = torch.cat([shares, 1 - shares[1:]]).contiguous(memory_format=torch.channels_last)
    near_target, near_held, near_other = functional.max_pool2d(shares, 3, 1, 1).contiguous()
    return 0.5 + 8 * (near_target > 0) + 2 * (near_held + near_other - 1)


def answers_of(plain: Tensor, masks: Tensor) -> Answers:
    """masks: (N, 2, H, W) bool."""
    mask_patches = to_patches(masks.float())
    return Answers(to_patches(plain), mask_patches, _emphasis(mask_patches))


class _PatchErrors(torch.autograd.Function):
    """Sums each patch's errors. Autograd would pass over all pixels several times as often to find their slopes."""

    @staticmethod
    def backward(ctx: Any, weights: Tensor) -> tuple[Tensor, None]:
        return ctx.saved_tensors[0] * weights[..., None], None


class _ImageErrors(_PatchErrors):
    """The absolute error alone would erase a thin crescent of the hole whose place is in doubt, and shift the peg."""

    @staticmethod
    def forward(ctx: Any, patches: Tensor, plain: Tensor) -> Tensor:
        misses = patches.to(torch.float32, copy=True).sub_(plain)
        widened = misses.sign().mul_(_ABSOLUTE_SHARE).add_(misses)
        errors = (misses * widened).sum(dim=3)
        ctx.save_for_backward(widened.add_(misses))
        return errors


class _MaskErrors(_PatchErrors):
    """Binary cross-entropy, with one logarithm for a patch. torch's takes one for each logit, which is slow."""

    @staticmethod
    def forward(ctx: Any, logits: Tensor, masks: Tensor) -> Tensor:
        logits = logits.float()
        ctx.save_for_backward(logits.sigmoid().sub_(masks))
        # Each factor is at least a half, so the product cannot vanish.
        doubt = -logits.abs().sigmoid_().prod(dim=3).log()
        return doubt + logits.relu().addcmul_(logits, masks, value=-1).sum(dim=3)


def paired(image_patches: Tensor, logits: Tensor, answers: Answers) -> tuple[Tensor, Tensor]:
    """For each translation whose answer is known, the image loss and the mask loss."""
    image_errors = _ImageErrors.apply(image_patches, answers.plain) / answers.plain.shape[3]
    mask_errors = _MaskErrors.apply(logits, answers.masks) * (_MASK_WEIGHT / logits.shape[3])
    return (image_errors * answers.weights).mean(dim=(1, 2)), (mask_errors * answers.weights).mean(dim=(1, 2))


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
