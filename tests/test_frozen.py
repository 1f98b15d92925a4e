"""The live loop's frozen networks, against torch's own layers."""

import numpy as np
import pytest
import torch
from test_export import picture, random_models
from torch import nn

from real2sim.core.devices import Frame
from real2sim.core.errors import InputError
from real2sim.models.actors import Actor
from real2sim.models.frozen import frozen, torch_threads
from real2sim.models.generators import SmallGenerator
from real2sim.models.pipeline import Pipeline


def shaken(network):
    """Heads start at zero and norms at one, where a wrong kernel would agree."""
    for parameter in network.eval().requires_grad_(False).parameters():
        parameter.add_(torch.randn_like(parameter), alpha=0.03)
    return network


def assert_same(network, *inputs):
    torch.testing.assert_close(frozen(network)(*inputs), network(*inputs), atol=2e-4, rtol=1e-4)


@pytest.mark.parametrize("seed", range(30))
def test_layers_of_any_shape_give_torchs_results(seed):
    torch.manual_seed(seed)
    rng = np.random.default_rng(seed)
    inputs, outputs, size, stride, padding = rng.integers((1, 2, 1, 1, 0), (40, 70, 6, 4, 3)).tolist()
    layers = [nn.Conv2d(inputs, outputs, size, stride, padding, bias=seed % 3 > 0), nn.GroupNorm(1, outputs), nn.ReLU()]
    chain = nn.Sequential(layers[0], *(layer for layer in layers[1:] if rng.random() < 0.5))
    assert_same(shaken(nn.Sequential(chain)), torch.randn(1, inputs, *rng.integers(size, 20, 2).tolist()))


@pytest.mark.parametrize("network", ["small", "nature", "thesis"])
def test_every_actor_acts_the_same(grasp, network):
    torch.manual_seed(0)
    assert_same(shaken(Actor(grasp, network)), torch.rand(1, 4, 100, 100), torch.randn(1, grasp.skill.sense_size))


@pytest.mark.parametrize(("channels", "residual", "size"), [(3, False, (128, 128)), (4, True, (50, 77))])
def test_a_generator_translates_the_same(channels, residual, size):
    torch.manual_seed(0)
    assert_same(shaken(SmallGenerator(channels, residual=residual, masks=True)), torch.rand(1, channels, *size))


def test_a_nan_is_passed_on_for_the_guard_to_find(scene):
    actor = shaken(Actor(scene, "small"))
    actor.encoder[0].weight[3, 0, 0, 0] = torch.nan
    assert frozen(actor)(torch.rand(1, 3, 128, 128)).isnan().all()


@pytest.mark.parametrize("shape", [(2, 3, 8, 8), (1, 4, 8, 8), (1, 3, 2, 8)])
def test_a_batch_or_an_image_that_does_not_fit_is_refused(shape):
    with pytest.raises(ValueError, match=r"squeeze|does not fit"):
        frozen(nn.Sequential(nn.Conv2d(3, 4, 3)))(torch.zeros(shape))


def test_a_step_leaves_torchs_thread_count_as_it_was(grasp):
    with torch_threads(3):
        pipeline = Pipeline(*random_models(grasp))
        pipeline(Frame(picture(64, 48), np.ones((48, 64), np.float32)))
        with pytest.raises(InputError, match="no depth"):
            pipeline(Frame(picture(64, 48)))
        assert torch.get_num_threads() == 3
