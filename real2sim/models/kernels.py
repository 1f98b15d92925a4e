"""Layers of a network for one small image, in numba.

After a control period's sleep the caches are cold, and torch then spends several times as long in reaching its
convolution and reordering the weights as in the arithmetic. These are short enough to be fetched at once.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from llvmlite import ir
from numba import njit, types
from numba.core import cgutils
from numba.extending import intrinsic
from torch import Tensor
from torch.nn import functional

# A tile of sums stays in registers: this many channels of this many pixels. It fits those of AVX2 and of NEON too.
_LANES, _PIXELS = 16, 6
# AVX-512 has room for two groups of channels, and needs them to keep its multipliers busy.
_PAIRS_GROUPS = bool(torch.cpu.get_capabilities().get("avx512_f"))


def packed(weight: Tensor, bias: Tensor) -> np.ndarray:
    """(outputs, inputs, H, W) and (outputs,) as `convolve` reads them: (groups, 1 + H W inputs, lanes), bias first."""
    rows = torch.cat([bias[:, None], weight.permute(0, 2, 3, 1).flatten(1)], dim=1).detach()
    return functional.pad(rows, (0, 0, 0, -len(rows) % _LANES)).unflatten(0, (-1, _LANES)).mT.contiguous().numpy()


@intrinsic
def _tile(
    _: Any, source: Any, starts: Any, rows: Any, run: Any, row_step: Any, groups: Any, floor: Any, out: Any
) -> tuple[Any, Callable[..., None]]:
    """out[p] begins with max(floor, weights[0] + window p @ weights[1:]), for each `weights` of the tuple `groups`.

    Window p is `rows` runs of `run` numbers, `row_step` apart, from source[starts[p]] on. Numba's own loops would not
    keep a tile in registers.
    """

    def emit(context: Any, builder: ir.IRBuilder, signature: Any, arguments: list[ir.Value]) -> None:
        source, starts, rows, run, row_step, _, floor, out = (
            context.make_array(kind)(context, builder, value) if isinstance(kind, types.Array) else value
            for kind, value in zip(signature.args, arguments, strict=True)
        )
        make_matrix = context.make_array(groups.dtype)
        matrices = [make_matrix(context, builder, value) for value in cgutils.unpack_tuple(builder, arguments[5])]
        lanes, index = ir.VectorType(ir.FloatType(), _LANES), cgutils.intp_t

        def row_of(matrix: Any, row: ir.Value) -> ir.Value:
            offset_bytes = builder.mul(row, builder.extract_value(matrix.strides, 0))
            return cgutils.pointer_add(builder, matrix.data, offset_bytes, lanes.as_pointer())

        def weights_at(row: ir.Value) -> list[ir.Value]:
            return [builder.load(row_of(matrix, row), align=4) for matrix in matrices]

        def spread(number: ir.Value) -> ir.Value:
            first = builder.insert_element(lanes(None), number, index(0))
            return builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), _LANES)(None))

        firsts = [builder.load(builder.gep(starts.data, [index(pixel)])) for pixel in range(_PIXELS)]
        windows = [builder.gep(source.data, [first]) for first in firsts]
        sums = [[cgutils.alloca_once_value(builder, bias) for bias in weights_at(index(0))] for _ in windows]
        with cgutils.for_range(builder, rows) as row, cgutils.for_range(builder, run) as along:
            tap = builder.add(builder.mul(row.index, run), along.index)
            weights = weights_at(builder.add(tap, index(1)))
            offset = builder.add(builder.mul(row.index, row_step), along.index)
            for window, totals in zip(windows, sums, strict=True):
                number = spread(builder.load(builder.gep(window, [offset])))
                for weight, total in zip(weights, totals, strict=True):
                    product = builder.fmul(number, weight, flags=["contract"])
                    builder.store(builder.fadd(builder.load(total), product, flags=["contract"]), total)
        for pixel, totals in enumerate(sums):
            for group, total in enumerate(map(builder.load, totals)):
                below = builder.fcmp_ordered("<", total, spread(floor))  # A NaN is not, and so goes on to the guard.
                place = builder.gep(row_of(out, index(pixel)), [index(group)])
                builder.store(builder.select(below, spread(floor), total), place, align=4)

    return types.void(source, starts, types.intp, types.intp, types.intp, groups, types.float32, out), emit


@njit(cache=True, error_model="numpy")
def convolve(image: np.ndarray, weights: np.ndarray, size: int, stride: int, padding: int, floor: float) -> np.ndarray:
    """A contiguous (H, W, inputs) float32 image to (h, w, outputs), with the outputs rounded up to whole lanes.

    :param weights: `packed`, of a square kernel.
    :param floor: 0 for a ReLU, or else -inf.
    """
    height, width, inputs = image.shape
    if weights.shape[1] != 1 + size * size * inputs or min(height, width) + 2 * padding < size:
        raise ValueError("The image does not fit the weights.")
    source, row_step = image.reshape(image.size), (width + 2 * padding) * inputs
    if padding:
        source = np.zeros((height + 2 * padding) * row_step, np.float32)
        for y in range(height):
            row, padded_row = image[y].reshape(width * inputs), source[(y + padding) * row_step + padding * inputs :]
            for i in range(len(row)):
                padded_row[i] = row[i]
    rows, columns = (height + 2 * padding - size) // stride + 1, (width + 2 * padding - size) // stride + 1
    starts = np.zeros(rows * columns + -(rows * columns) % _PIXELS, np.intp)  # The last tile's spare pixels are cut.
    for y in range(rows):
        for x in range(columns):
            starts[y * columns + x] = (y * row_step + x * inputs) * stride
    out = np.empty((len(starts), len(weights) * _LANES), np.float32)
    run = size * inputs
    for group in range(0, len(weights), 1 + _PAIRS_GROUPS):
        for first in range(0, len(starts), _PIXELS):
            some, tile = starts[first:], out[first:, group * _LANES :]
            if _PAIRS_GROUPS and group + 1 < len(weights):  # Numba gives the first argument itself.
                pair = weights[group], weights[group + 1]
                _tile(source, some, size, run, row_step, pair, floor, tile)  # type: ignore[call-arg]
            else:
                _tile(source, some, size, run, row_step, (weights[group],), floor, tile)  # type: ignore[call-arg]
    return out[: rows * columns].reshape(rows, columns, out.shape[1])


@njit(cache=True, error_model="numpy", fastmath={"reassoc", "contract"})
def normalize(image: np.ndarray, scale: np.ndarray, shift: np.ndarray, epsilon: float, floor: float) -> np.ndarray:
    """A group norm with one group, of a contiguous (H, W, channels) float32 image. `floor` is as in `convolve`."""
    numbers, total, squares = image.reshape(image.size), 0.0, 0.0
    for i in range(len(numbers)):
        total += numbers[i]
        squares += np.float64(numbers[i]) ** 2
    mean = total / len(numbers)
    centre, gain = np.float32(mean), np.float32(1 / np.sqrt(squares / len(numbers) - mean**2 + epsilon))
    out, least = np.empty(image.shape, np.float32), np.float32(floor)
    for y in range(image.shape[0]):
        for x in range(image.shape[1]):
            for channel in range(image.shape[2]):
                value = (image[y, x, channel] - centre) * gain * scale[channel] + shift[channel]
                out[y, x, channel] = least if value < least else value
    return out
