"""The CPU keeps an image as blocks of 4x4 pixels, one to a vector: (rows of blocks, columns of blocks, LANES).

These are the ways in and out of that order that numba has no words for, and a hint for the cache.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import extending, types
from numba.core import cgutils

from real2sim.sim.render.lanes import LANES, Lanes, address, shuffled
from real2sim.sim.render.raster import BLOCK_PX, inlined

intrinsic: Any = extending.intrinsic  # Its own annotations count the typing context among the caller's arguments.
# The column and row in its block of each lane.
ACROSS, DOWN = (place.astype(np.float32) for place in np.divmod(np.arange(LANES), BLOCK_PX)[::-1])


@inlined
def aligned(size: int, dtype: Any) -> np.ndarray:
    """An empty flat array of four-byte numbers, in which no vector straddles two cache lines."""
    room = np.empty(size + LANES, dtype)
    skip = -np.int64(room.ctypes.data // 4) % LANES
    return room[skip : skip + size]


@intrinsic
def lowest_bit(typing: Any, mask: Any) -> Any:
    """The place of the lowest bit that is set. There must be one."""
    return types.int64(types.int64), lambda _, builder, signature, values: builder.cttz(values[0], cgutils.true_bit)


@intrinsic
def prefetch(typing: Any, array: Any, index: Any) -> Any:
    """Start an entry of a flat array on its way to the cache. An index outside the array does no harm."""

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        entry, flag = address(context, builder, array, values[0], [values[1]], ir.IntType(8)), ir.IntType(32)
        kind = ir.FunctionType(ir.VoidType(), [entry.type, flag, flag, flag])
        hint = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(hint, [entry, flag(0), flag(2), flag(1)])  # For reading, into the second level, and as data.
        return context.get_dummy_value()

    return types.none(array, types.intp), build


@intrinsic
def read_row(typing: Any, blocks: Any, start: Any) -> Any:
    """A row of LANES pixels, from four blocks side by side in a flat array, given the index of its first."""

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        quarter = ir.VectorType(context.get_value_type(blocks.dtype), BLOCK_PX)
        first = address(context, builder, blocks, values[0], [values[1]], quarter)
        a, b, c, d = (builder.load(builder.gep(first, [cgutils.intp_t(BLOCK_PX * at)]), align=4) for at in range(4))
        halves = shuffled(builder, a, b, list(range(8))), shuffled(builder, c, d, list(range(8)))
        return shuffled(builder, *halves, list(range(LANES)))

    return Lanes(blocks.dtype)(blocks, types.intp), build


@intrinsic
def write_rgb(typing: Any, rgb: Any, start: Any, colours: Any) -> Any:
    """Write the lowest three bytes of each lane to a flat uint8 array."""

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        fours = builder.bitcast(values[2], ir.VectorType(ir.IntType(8), 4 * LANES))
        threes = shuffled(builder, fours, fours, [byte for byte in range(4 * LANES) if byte % 4 < 3])
        builder.store(threes, address(context, builder, rgb, values[0], [values[1]], threes.type), align=1)
        return context.get_dummy_value()

    return types.none(rgb, types.intp, colours), build
