"""The GPU path against the CPU path, which tests/test_renderer.py holds to MuJoCo's own renderer."""

import os
import subprocess
import sys
from pathlib import Path

import cuda_without_a_card
import mujoco
import numpy as np
import pytest
import torch
from cuda_without_a_card import layers, on_card, pictures, views_of

from real2sim.core.errors import InputError
from real2sim.sim.render.renderer import Renderer
from real2sim.sim.simulator import Simulator

needs_a_card = pytest.mark.skipif(not torch.cuda.is_available(), reason="no NVIDIA card")


def without_a_card(*arguments, **settings):
    subprocess.run([sys.executable, cuda_without_a_card.__file__, *arguments], env=os.environ | settings, check=True)


def torch_empty(shape, dtype):
    return torch.empty(shape, dtype=getattr(torch, np.dtype(dtype).name), device="cuda")


def assert_same_pictures(drawn, expected):
    """Rounding may give a pixel to the next triangle or texel, but only very few."""
    assert set(drawn) == set(expected)
    for name, picture in expected.items():
        assert len(np.unique(picture[:2])) > 2, name
        tolerance = {"rgb": 1, "depth_m": 1e-5, "labels": 0}[name.split()[-1]]
        assert (np.abs(np.float32(drawn[name]) - picture) <= tolerance).mean() > 0.995, name


def test_the_cuda_simulator_draws_what_the_cpu_draws():
    without_a_card("simulate", "drawn.npz", NUMBA_ENABLE_CUDASIM="1", NUMBA_DISABLE_JIT="1")
    expected = pictures(np.empty, 24)
    assert (expected["grasp depth_m"][1] == 0).any() and expected["grasp depth_m"][0].all()  # Holes in task 4 only.
    assert_same_pictures(np.load("drawn.npz"), expected)


def test_every_kernel_compiles_for_an_h100():
    without_a_card("compile")
    built = {path.stem: path.read_text() for path in Path().glob("*.ptx")}
    assert set(built) == {"clear", "draw_small", "draw_big", "colour", "measure_rows"}
    for ptx in built.values():
        assert ".target sm_90" in ptx and ".entry" in ptx
        assert ".extern .func" not in ptx  # Nothing is left for the linker to miss.


def test_without_the_extra_the_error_says_how_to_get_it(scene, monkeypatch):
    monkeypatch.setitem(sys.modules, "numba_cuda", None)
    for name in ("gpu", "device"):
        monkeypatch.delitem(sys.modules, f"real2sim.sim.render.{name}", raising=False)
    with pytest.raises(InputError, match=r"pip install '\.\[gpu\]'"):
        Simulator(scene, [2], seed=0, empty=on_card).render()


def test_arrays_on_both_sides_are_refused(scene):
    with pytest.raises(ValueError, match="all be on the GPU"):
        Simulator(scene, [2], seed=0).render(parts=on_card((1, 128, 128), np.int32))


@pytest.mark.gpu
@needs_a_card
@pytest.mark.parametrize(("size_px", "repeats"), [(64, 512), (128, 1), (512, 160)])  # The last is drawn in parts.
def test_a_card_draws_what_the_cpu_draws(size_px, repeats):
    drawn = {name: tensor.cpu().numpy() for name, tensor in pictures(torch_empty, size_px, repeats).items()}
    assert_same_pictures(drawn, pictures(np.empty, size_px, repeats))


@pytest.mark.gpu
@needs_a_card
def test_a_card_draws_200_000_triangles():
    model = mujoco.MjModel.from_xml_string(
        '<mujoco><visual><quality numslices="320" numstacks="320"/></visual><worldbody>'
        '<camera xyaxes="1 0 0 0 -1 0"/><geom size=".4" pos="0 0 1"/></worldbody></mujoco>'
    )
    renderer, views = Renderer(model), views_of(model, [[]] * 64, [128, 128, 64, 64])
    views.camera_to_world[:, 0, 3] = np.linspace(-0.3, 0.3, 64)
    drawn, expected = layers(torch_empty, 64, 128, 128)[:2], layers(np.empty, 64, 128, 128)[:2]
    for arrays in (drawn, expected):
        renderer.render(views, renderer.model_looks(64), *arrays)
    assert_same_pictures(
        {"rgb": drawn[0].cpu().numpy(), "depth_m": drawn[1].cpu().numpy()}, {"rgb": expected[0], "depth_m": expected[1]}
    )


@pytest.mark.gpu
@needs_a_card
def test_drawing_keeps_its_place_among_torchs_work(scene):
    simulator = Simulator(scene, [4] * 256, seed=0)
    renderer, rgb = simulator.look_sampler.renderer, torch_empty((256, 128, 128, 3), np.uint8)
    copies, expected = [], []
    for _ in range(4):
        simulator.reset(np.arange(256))
        expected.append(simulator.render()["rgb"])
        torch.cuda._sleep(50_000_000)  # Keeps the stream busy, so that work on any other would overtake.
        rgb.zero_()
        renderer.render(simulator.views(), simulator.looks, rgb)
        copies.append(rgb.clone())
    assert_same_pictures({"rgb": torch.stack(copies).cpu().numpy()}, {"rgb": np.stack(expected)})
