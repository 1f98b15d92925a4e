"""The frozen networks of the live loop and of a translator, against torch's own layers."""

import pickle

import numpy as np
import pytest
import torch
from PIL import Image
from test_export import picture, random_models
from torch import nn

import real2sim
from real2sim.core.devices import Frame
from real2sim.core.errors import InputError
from real2sim.models.actors import Actor
from real2sim.models.frozen import frozen, torch_threads
from real2sim.models.generators import SmallGenerator
from real2sim.models.pipeline import Pipeline
from real2sim.models.translator import Translator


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


@pytest.mark.parametrize("to", ["sim", "real"])
def test_a_frame_translates_the_same_alone_as_in_a_batch_and_in_a_copy(grasp, monkeypatch, to):
    translator = Translator.load(random_models(grasp, flip="vertical")[1])
    depth_m = np.tile(np.linspace(*grasp.image.depth_range_m, 64, dtype=np.float32), (48, 1))
    frames = [Frame(picture(64, 48, seed), depth_m) for seed in range(2)]
    together = translator.translate_frames(frames, to)
    monkeypatch.delattr(nn.Conv2d, "_conv_forward")  # Alone, none of torch's convolutions runs.
    for frame, expected in zip(frames, together, strict=True):
        (alone,) = translator.translate_frames([frame], to)
        np.testing.assert_allclose(alone.rgb, expected.rgb, atol=1)
        assert np.mean(alone.rgb != expected.rgb) < 0.001
        np.testing.assert_allclose(alone.depth_m, expected.depth_m, atol=1e-5)
        translator = pickle.loads(pickle.dumps(translator))


def test_the_translate_command_loads_no_kernels_for_one_image(scene, monkeypatch):
    Image.fromarray(picture(64, 48)).save("a.png")
    monkeypatch.delattr("real2sim.models.translator.frozen")
    assert real2sim.translate("a.png", translator=random_models(scene)[1], out="out")["frames"] == 1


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


def test_a_sequence_with_a_forward_of_its_own_keeps_it():
    class Residual(nn.Sequential):
        def forward(self, features):
            return features + super().forward(features)

    assert_same(nn.Sequential(Residual(nn.Conv2d(4, 4, 3, 1, 1), nn.ReLU())), torch.rand(1, 4, 8, 8))
