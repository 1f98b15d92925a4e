import hashlib
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image
from test_export import picture, random_models, run_onnx
from torch.nn import functional

import real2sim
from real2sim import Frame, InputError, Pipeline, Translator


def their_weights(blocks=9, width=4, second=5, channels=3, seed=0):
    """A state dict with the published keys. Dropout makes `second` 6."""
    shapes = {"1": (width, channels, 7), "4": (2 * width, width, 3), "7": (4 * width, 2 * width, 3)}
    for block in range(10, 10 + blocks):
        shapes |= {f"{block}.conv_block.{place}": (4 * width, 4 * width, 3) for place in (1, second)}
    transposed = {f"{10 + blocks}": (4 * width, 2 * width, 3), f"{13 + blocks}": (2 * width, width, 3)}
    shapes |= transposed | {f"{17 + blocks}": (channels, width, 7)}
    weights, seeded = {}, torch.Generator().manual_seed(seed)
    for name, (first, other, side) in shapes.items():
        weights[f"model.{name}.weight"] = torch.randn(first, other, side, side, generator=seeded) / side / other**0.5
        weights[f"model.{name}.bias"] = torch.randn(other if name in transposed else first, generator=seeded) / 10
    return weights


def their_output(weights, rgb):
    """(H, W, 3) in [-1, 1], in float64 and with none of real2sim's layers."""
    layers = iter(zip(*(iter(value.double() for value in weights.values()),) * 2, strict=True))

    def reflected(x, pad):
        return functional.conv2d(functional.pad(x, (pad,) * 4, mode="reflect"), *next(layers))

    def norm(x):
        return (x - x.mean((2, 3), keepdim=True)) / (x.var((2, 3), keepdim=True, correction=0) + 1e-5).sqrt()

    x = norm(reflected(torch.from_numpy(rgb / 127.5 - 1).permute(2, 0, 1)[None], 3)).relu()
    for _ in range(2):
        x = norm(functional.conv2d(x, *next(layers), stride=2, padding=1)).relu()
    for _ in range((len(weights) - 12) // 4):
        x = x + norm(reflected(norm(reflected(x, 1)).relu(), 1))
    for _ in range(2):
        x = norm(functional.conv_transpose2d(x, *next(layers), stride=2, padding=1, output_padding=1)).relu()
    return reflected(x, 3).tanh()[0].permute(1, 2, 0).numpy()


def save(weights, path, **options):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    torch.save(weights, path, **options)
    return path


def assert_translates_as(weights, folder, to):
    translator = Translator.load(folder)
    rgb = picture(translator.spec.preparation.image.width, translator.spec.preparation.image.height)
    expected = their_output(weights, rgb)
    generator = translator.generators.real_to_sim if to == "sim" else translator.generators.sim_to_real
    levels = generator(((torch.from_numpy(rgb).float() - 128) / 128).permute(2, 0, 1)[None]) * 128 + 128
    np.testing.assert_allclose(levels[0].permute(1, 2, 0) / 127.5 - 1, expected, atol=1e-4, rtol=0)
    (frame,) = translator.translate_frames([Frame(rgb)], to)
    np.testing.assert_allclose(frame.rgb, (expected + 1) * 127.5, atol=0.52, rtol=0)


@pytest.mark.parametrize(("blocks", "width", "second"), [(9, 64, 5), (9, 4, 6), (6, 4, 5), (6, 8, 6)])
def test_the_output_is_theirs(blocks, width, second):
    weights = their_weights(blocks, width, second)
    real2sim.import_cyclegan(save(weights, "horse2zebra.pth"), size=(64, 48), out="t")
    assert_translates_as(weights, "t", "sim")


def test_old_files_with_running_statistics_and_a_module_prefix():
    weights = their_weights()
    statistics = {f"model.2.{name}": torch.full((4,), 3.0) for name in ("running_mean", "running_var")}
    old = weights | statistics | {"model.2.num_batches_tracked": torch.tensor(7)}
    save({f"module.{key}": value for key, value in old.items()}, "old.pth", _use_new_zipfile_serialization=False)
    real2sim.import_cyclegan("old.pth", out="t")
    assert_translates_as(weights, "t", "sim")


@pytest.mark.parametrize(
    ("arguments", "to_sim"),
    [
        (("run", "--epoch", 20), "A"),
        (("run", "--epoch", 20, "--real-to-sim", "G_B"), "B"),
        (("run/20_net_G_B.pth", "run/20_net_G_A.pth"), "A"),
    ],
)
def test_each_generator_gets_its_direction(cli, arguments, to_sim):
    pair = {"A": their_weights(9, seed=1), "B": their_weights(6, seed=2)}
    for name, weights in pair.items():
        save(weights, f"run/20_net_G_{name}.pth")
    code, result = cli("import", *arguments, "--size", 48, 48, "--out", "t")
    assert (code, result["real_to_sim"]) == (0, f"run/20_net_G_{to_sim}.pth")
    for name, weights in pair.items():
        assert_translates_as(weights, "t", "sim" if name == to_sim else "real")
    digest = hashlib.sha256(Path(result["real_to_sim"]).read_bytes()).hexdigest()
    assert Translator.load("t").spec.imported["sim"].file_sha256 == digest


def test_one_direction_translates_files_and_the_other_is_refused(cli, refusal, noise_folder):
    weights, frames = their_weights(), noise_folder("frames", count=1)
    save(weights, "run/latest_net_G_B.pth")
    assert cli("import", "run", "--size", 64, 64, "--out", "t")[1]["real_to_sim"] is None
    assert cli("translate", frames, "--translator", "t", "--to", "real", "--out", "made")[0] == 0
    expected = (their_output(weights, np.array(Image.open(frames / "0.png"))) + 1) * 127.5
    np.testing.assert_allclose(Image.open("made/0.png"), expected, atol=0.52)
    assert "translates to sim" in refusal("translate", frames, "--translator", "t", "--out", "other")


def test_with_a_scene_it_runs_in_front_of_that_scenes_policy_and_exports(scene):
    policy, _ = random_models(scene)
    weights, rgb = their_weights(6), picture(128, 128)
    real2sim.import_cyclegan(save(weights, "g.pth"), scene="insertion", out="t")
    expected = (their_output(weights, rgb) + 1) * 127.5
    np.testing.assert_allclose(Pipeline(policy, "t")(Frame(rgb)).seen, expected, atol=0.52)
    real2sim.export(policy=policy, translator="t", out="a.onnx")
    np.testing.assert_allclose(run_onnx("a.onnx", rgb=rgb)["seen_rgb"], expected, atol=0.52)

    real2sim.import_cyclegan("g.pth", size=(128, 128), out="t", overwrite=True)
    with pytest.raises(InputError, match="was not trained with it"):
        Pipeline(policy, "t")


class Toucher:
    def __reduce__(self):
        return Path.touch, (Path("touched"),)


ONE = torch.ones(4)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ({"model.model.0.weight": ONE}, "U-Net"),
        (their_weights() | {"model.2.weight": ONE, "model.2.bias": ONE}, "batch norm"),
        (their_weights() | {"model.7.filt": ONE}, "anti-aliased CUT"),
        ({"model.0.weight": ONE, "model.2.weight": ONE}, "discriminator"),
        ({key: value for key, value in their_weights().items() if "bias" not in key}, "no norm"),
        (their_weights(channels=1), "1-channel"),
        (their_weights() | {"model.4.bias": ONE}, "differs from the published one in model.4.bias"),
        (their_weights() | {"model.1.bias": ONE * torch.nan}, "NaN"),
        ({"fc.weight": ONE}, "unknown kind"),
        ({"epoch": 3, "state_dict": {}}, "no bare state dict"),
        ({"model.1.weight": Toucher()}, "more than weights"),
    ],
)
def test_other_files_are_named_and_nothing_is_written_or_run(refusal, content, message):
    assert message in refusal("import", save(content, "g.pth"), "--out", "t")
    assert [path.name for path in Path().iterdir()] == ["g.pth"]


def test_mistakes_name_their_fix_and_keep_the_earlier_model(cli, refusal):
    file = save(their_weights(), "run/35_net_G_A.pth")
    Path("cut.pth").write_bytes(Path(file).read_bytes()[:5000])
    assert cli("import", file, "--out", "t")[0] == 0
    before = Path("t/weights.safetensors").read_bytes()
    assert "--overwrite" in refusal("import", file, "--out", "t")
    for arguments, message in [
        (["run"], "--epoch: 35"),
        (["cut.pth"], "damaged"),
        (["nothing.pth"], "does not exist"),
        ([file, file], "at most one G_A"),
        ([file, "--scene", "grasp"], "has depth"),
        ([file, "--scene", "insertion", "--size", 64, 64], "Leave out --size"),
        ([file, "--size", 8, 8], "--size"),
    ]:
        assert message in refusal("import", *arguments, "--out", "t", "--overwrite")
    assert Path("t/weights.safetensors").read_bytes() == before
