"""The CycleGAN as a Lightning module, for two sets of unpaired frames."""

from collections.abc import Callable
from copy import deepcopy
from dataclasses import dataclass
from typing import cast

import lightning
import numpy as np
import torch
from torch import Tensor, nn
from torch.optim import Adam, Optimizer

from real2sim.adapt import augment, losses
from real2sim.adapt.critics import ImagePool, make_critic
from real2sim.core.sim_batch import SimSource, take
from real2sim.models.checkpoint import TranslatorSpec
from real2sim.models.device import all_moved, moved
from real2sim.models.generators import Generators, SmallGenerator
from real2sim.models.optimizers import muon_and_adam, warm_then_decay
from real2sim.models.tensors import encode, fast_math
from real2sim.models.training import reseed

_DOMAINS = ("real", "sim")
_CHECKED = 16
_STRUCTURE_SHARE = 0.3
# For each domain: true images, and generated ones.
Judged = dict[str, tuple[Tensor, Tensor]]


@dataclass(frozen=True)
class _Recipe:
    batch: int
    adversarial: float
    cycle: float
    identity: float
    structure: float
    grid: float


_RECIPES = {
    "small": _Recipe(batch=4, adversarial=1, cycle=6, identity=0.3, structure=2, grid=3),
    "reference": _Recipe(batch=1, adversarial=1, cycle=10, identity=5, structure=0, grid=0),
}


def _apply_gradients(optimizer: Optimizer, learning_rate: float) -> None:
    for group in optimizer.param_groups:
        group["lr"] = learning_rate
    optimizer.step()
    optimizer.zero_grad()


class CycleGan(lightning.LightningModule):
    """A batch is a step's number, and all that is random in the step follows from it, the seed and the rank.

    :param real: the prepared real frames, as stored images.
    """

    least_error: Tensor

    def __init__(self, spec: TranslatorSpec, real: dict[str, np.ndarray], sim: SimSource) -> None:
        super().__init__()
        self.automatic_optimization = False
        self.spec, self.real, self.sim = spec, real, sim
        self.image = image = spec.preparation.image
        self._recipe = _RECIPES[spec.preset]
        self.generators = Generators(spec.preset, image, anchored=spec.anchored)
        if spec.preset == "small" and not spec.anchored:
            self._match_mean_colours()
        self.critics = nn.ModuleDict({domain: make_critic(spec.preset, image.channels) for domain in _DOMAINS})
        self.critics.to(memory_format=torch.channels_last)
        self.pools = nn.ModuleDict(
            {domain: ImagePool(image.channels, image.height, image.width) for domain in _DOMAINS}
        )
        self.best = deepcopy(self.generators).requires_grad_(False)  # The ones to save.
        self.register_buffer("least_error", torch.tensor(torch.inf))
        self._critic_optimizer = Adam(self.critics.parameters(), betas=(0.5, 0.999), fused=True)
        self._generator_optimizers: list[Optimizer] = (
            muon_and_adam(self.generators)
            if spec.anchored
            else [Adam(self.generators.parameters(), betas=(0.5, 0.999), fused=True)]
        )

    def _pixels(self, images: dict[str, np.ndarray]) -> Tensor:
        return encode(all_moved(images, self.device), self.image)

    def _match_mean_colours(self) -> None:
        """The identity sits in the kink of the cycle and identity losses, where the critics may never move it."""
        real = take(self.real, slice(None, None, 1 + len(self.real["rgb"]) // 64))
        sim = self.sim(64, np.random.default_rng(0)).plain
        shift = self._pixels(sim).mean(dim=(0, 2, 3)) - self._pixels(real).mean(dim=(0, 2, 3))
        shift[3:] = 0  # Depth stays metric.
        cast(SmallGenerator, self.generators.real_to_sim).start_by_adding(shift)
        cast(SmallGenerator, self.generators.sim_to_real).start_by_adding(-shift)

    @torch.no_grad()
    def keep_if_best(self) -> float:
        """Returns how badly real_to_sim does now, by a measure that needs no label. The reference keeps its last."""
        error = self._error(np.random.default_rng(0))
        if error <= self.least_error or self.spec.preset == "reference":
            self.least_error.copy_(error)
            self.best.load_state_dict(self.generators.state_dict())
        return float(error)

    def _error(self, rng: np.random.Generator) -> Tensor:
        """Edges that moved, and colours that are not yet the sim domain's."""
        real = self._pixels(take(self.real, rng.integers(len(self.real["rgb"]), size=_CHECKED)))
        with fast_math(self.device):
            fake = self.generators.real_to_sim(real).float()
        sim = self._pixels(self.sim(_CHECKED, rng).plain)
        colours = (pixels.transpose(0, 1).flatten(1)[:, ::7].sort().values for pixels in (fake, sim))
        return losses.absolute(*colours) + _STRUCTURE_SHARE * losses.structure(fake, real)

    def configure_optimizers(self) -> list[Optimizer]:
        return [*self._generator_optimizers, self._critic_optimizer]

    def training_step(self, step: int) -> dict[str, Tensor]:
        terms, judged = self._generator_losses(step, reseed(self.spec.seed, step))
        if judged:
            terms |= self._adversarial_losses(judged)
        terms |= self._find_gradients(step, terms, judged)
        fraction_done = step / self.spec.steps
        share = warm_then_decay(fraction_done) if self.spec.anchored else min(1, 2 * (1 - fraction_done))
        for optimizer in self._generator_optimizers:
            _apply_gradients(optimizer, self.spec.learning_rate * share)
        if judged:
            _apply_gradients(self._critic_optimizer, self._critic_learning_rate() * share)
        return {name: term.detach() for name, term in terms.items()}

    def _adversarial_losses(self, judged: Judged) -> dict[str, Tensor]:
        self.critics.requires_grad_(False)  # Or these losses would teach the critics too, and DDP would wait for that.
        with fast_math(self.device):
            scores = {domain: self.critics[domain](fakes) for domain, (_, fakes) in judged.items()}
        self.critics.requires_grad_(True)
        return {
            f"adversarial_{domain}": self._adversarial_weight(domain) * losses.least_squares(scores[domain], 1)
            for domain in judged
        }

    def _find_gradients(self, step: int, terms: dict[str, Tensor], judged: Judged) -> dict[str, Tensor]:
        """Of the generators' `terms`, and of the critics' loss, which it returns if there is one."""
        return self._backward(list(terms.values()), judged, self.manual_backward)

    def _backward(self, terms: list[Tensor], judged: Judged, backward: Callable[[Tensor], None]) -> dict[str, Tensor]:
        backward(torch.stack(terms).sum())
        if not judged:
            return {}
        backward(loss := self._critic_loss(judged))
        return {"critics": loss}

    def _adversarial_weight(self, domain: str) -> float:
        return self._recipe.adversarial

    def _critic_learning_rate(self) -> float:
        return self.spec.learning_rate

    def _critic_loss(self, judged: Judged) -> Tensor:
        terms = []
        for domain, (true, fakes) in judged.items():
            with fast_math(self.device):
                scores = self.critics[domain](torch.cat([true, self.pools[domain](fakes)]))
            terms += [losses.least_squares(scores[: len(true)], 1), losses.least_squares(scores[len(true) :], 0)]
        return torch.stack(terms).sum() / 2

    def _generator_losses(self, step: int, rng: np.random.Generator) -> tuple[dict[str, Tensor], Judged]:
        """The weighted losses, but for the adversarial ones, and what the critics are to judge."""
        recipe, to_sim, to_real = self._recipe, self.generators.real_to_sim, self.generators.sim_to_real
        vary = augment.enlarge_crop_and_mirror if self.spec.preset == "reference" else augment.jiggle
        real = vary(encode(take(self.real, rng.integers(len(self.real["rgb"]), size=recipe.batch)), self.image))
        sim = vary(encode(self.sim(recipe.batch, rng).plain, self.image))
        real, sim = moved(real, self.device), moved(sim, self.device)
        with fast_math(self.device):
            # The identity loss needs no more than one image.
            fake_sim, same_sim = to_sim(torch.cat([real, sim[:1]])).split(recipe.batch)
            fake_real, same_real = to_real(torch.cat([sim, real[:1]])).split(recipe.batch)
            back_real, back_sim = to_real(fake_sim), to_sim(fake_real)
        cycle = losses.absolute(back_real, real) + losses.absolute(back_sim, sim)
        identity = losses.absolute(same_real, real[:1]) + losses.absolute(same_sim, sim[:1])
        terms = {"cycle": recipe.cycle * cycle, "identity": recipe.identity * identity}
        if recipe.structure:
            terms["structure"] = recipe.structure * (
                losses.structure(fake_sim, real) + losses.structure(fake_real, sim)
            )
        if recipe.grid:
            terms["grid"] = recipe.grid * (losses.grid(fake_sim - real) + losses.grid(fake_real - sim))
        return terms, {"real": (real, fake_real), "sim": (sim, fake_sim)}
