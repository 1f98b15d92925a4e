"""Sixteen numbers as one value in numba, so that the CPU's vector units do what a GPU does with sixteen threads.

The geometry and shading are written once, for single numbers, with `where` in place of a branch. On the GPU the
functions below mean what their bodies say. On the CPU `read` gives `Lanes`, and they and the operators work on each
lane. A plain number takes the type of the lanes that it meets. LLVM fits the vectors to whatever CPU it finds.
"""

import functools
import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.typing.templates import AbstractTemplate, infer_global
from numba.extending import lower_builtin, lower_cast, models, register_model

LANES = 16
Number = Any  # One on the GPU, and `Lanes` on the CPU.


def read(array: Any, index: tuple[Any, ...]) -> Number:
    """On the CPU, the LANES entries from that one on. No bounds are checked."""
    return array[index]


def write(array: Any, index: tuple[Any, ...], value: Number) -> None:
    array[index] = value


def gather(array: Any, index: Number) -> Number:
    """From a flat array."""
    return array[index]


def where(condition: Number, yes: Number, no: Number) -> Number:
    return yes if condition else no


def bits(condition: Number) -> int:
    """A bit for each lane where it holds."""
    return 1 if condition else 0


def floor(value: Number) -> Number:
    return math.floor(value)  # A float, once compiled.


def sqrt(value: Number) -> Number:
    return math.sqrt(value)


def single(value: Number) -> Number:
    return np.float32(value)


def double(value: Number) -> Number:
    return np.float64(value)


def whole(value: Number) -> Number:
    return np.int32(value)


SHARED = read, write, gather, where, bits, floor, sqrt, single, double, whole


class Lanes(types.Type):
    def __init__(self, dtype: Any) -> None:
        self.dtype = dtype
        super().__init__(f"Lanes({dtype})")


_MASK, _WHOLE, _SINGLE, _DOUBLE = _WIDENING = tuple(
    map(Lanes, (types.bool_, types.int32, types.float32, types.float64))
)
_ELEMENTS = ir.IntType(1), ir.IntType(32), ir.FloatType(), ir.DoubleType()
_I32 = ir.IntType(32)


def _vector(kind: Lanes) -> ir.VectorType:
    return ir.VectorType(_ELEMENTS[_WIDENING.index(kind)], LANES)


register_model(Lanes)(lambda manager, kind: models.PrimitiveModel(manager, kind, _vector(kind)))


def shuffled(builder: Any, first: Any, second: Any, order: list[int]) -> Any:
    return builder.shuffle_vector(first, second, ir.Constant(ir.VectorType(_I32, len(order)), order))


@lower_cast(types.Number, Lanes)
def _spread(context: Any, builder: Any, source: Any, kind: Lanes, value: Any) -> Any:
    blank = ir.Constant(_vector(kind), None)
    first = builder.insert_element(blank, context.cast(builder, value, source, kind.dtype), _I32(0))
    return shuffled(builder, first, blank, [0] * LANES)


@lower_cast(Lanes, Lanes)
def _convert(context: Any, builder: Any, source: Lanes, kind: Lanes, value: Any) -> Any:
    if _WHOLE in (source, kind):
        return (builder.sitofp if source == _WHOLE else builder.fptosi)(value, _vector(kind))
    return (builder.fpext if kind == _DOUBLE else builder.fptrunc)(value, _vector(kind))


def _define(function: Any, signature: Callable[..., Any], build: Callable[..., Any], *matches: Any) -> None:
    """Teach numba a function: its `signature` from the arguments' types, and how to `build` it from their values."""

    @infer_global(function)
    class Template(AbstractTemplate):
        def generic(self, arguments: Any, keywords: Any) -> Any:
            return signature(*arguments) if len(arguments) == len(matches) else None

    lower_builtin(function, *matches)(build)


def _widest(*kinds: Any) -> Any:
    return max((kind for kind in kinds if isinstance(kind, Lanes)), key=_WIDENING.index, default=None)


def _each_lane(function: Any, count: int, build: Callable[..., Any], result: Any = None) -> None:
    """`build` takes the builder, whether the lanes are floats, and `count` values of one type."""

    def signature(*kinds: Any) -> Any:
        kind = _widest(*kinds)
        return kind and (result or kind)(*[kind] * count)

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return build(builder, signature.args[0] in (_SINGLE, _DOUBLE), *values)

    _define(function, signature, lower, *[Lanes] * count)


def _arithmetic(name: str, builder: Any, floats: bool, a: Any, b: Any) -> Any:
    # No more of fast math than fusing: the comparisons must see a NaN, to keep it out of the indices.
    return getattr(builder, f"f{name}")(a, b, flags=["contract"]) if floats else getattr(builder, name)(a, b)


def _compare(sign: str, builder: Any, floats: bool, a: Any, b: Any) -> Any:
    return builder.fcmp_ordered(sign, a, b, flags=["contract"]) if floats else builder.icmp_signed(sign, a, b)


def _extreme(sign: str, builder: Any, floats: bool, *values: Any) -> Any:
    return functools.reduce(lambda a, b: builder.select(_compare(sign, builder, floats, a, b), a, b), values)


def _llvm(name: str, builder: Any, floats: bool, value: Any) -> Any:
    name = f"llvm.{name}.v{LANES}{value.type.element.intrinsic_name}"
    function = cgutils.get_or_insert_function(builder.module, ir.FunctionType(value.type, [value.type]), name)
    return builder.call(function, [value])


for _function, _name in {
    operator.add: "add",
    operator.sub: "sub",
    operator.mul: "mul",
    operator.truediv: "div",
    operator.and_: "and_",
    operator.or_: "or_",
    operator.lshift: "shl",
    operator.rshift: "ashr",
}.items():
    _each_lane(_function, 2, functools.partial(_arithmetic, _name))
for _function, _name in {
    operator.lt: "<",
    operator.le: "<=",
    operator.eq: "==",
    operator.ge: ">=",
    operator.gt: ">",
}.items():
    _each_lane(_function, 2, functools.partial(_compare, _name), _MASK)
for _count in (2, 3):
    _each_lane(min, _count, functools.partial(_extreme, "<"))
    _each_lane(max, _count, functools.partial(_extreme, ">"))
_each_lane(abs, 1, functools.partial(_llvm, "fabs"))
_each_lane(floor, 1, functools.partial(_llvm, "floor"))
_each_lane(sqrt, 1, functools.partial(_llvm, "sqrt"))
_each_lane(operator.neg, 1, lambda builder, _, value: builder.fneg(value))
_each_lane(bits, 1, lambda builder, _, mask: builder.bitcast(mask, ir.IntType(LANES)), types.uint16)


def _define_conversion(function: Any, kind: Lanes) -> None:
    # To ask for an argument of that type is to have it converted.
    _define(function, lambda _: kind(kind), lambda context, builder, signature, values: values[0], Lanes)


_define_conversion(whole, _WHOLE)
_define_conversion(single, _SINGLE)
_define_conversion(double, _DOUBLE)


def address(context: Any, builder: Any, kind: Any, array: Any, index: list[Any], pointee: Any) -> Any:
    view = context.make_array(kind)(context, builder, array)
    return builder.bitcast(cgutils.get_item_pointer(context, builder, kind, view, index), pointee.as_pointer())


def _lanes_at(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    kind, index = signature.args[0], cgutils.unpack_tuple(builder, values[1])
    return address(context, builder, kind, values[0], index, _vector(Lanes(kind.dtype)))


def _gather(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    """By single loads, which beat the gather instruction on most CPUs."""
    found = ir.Constant(_vector(signature.return_type), None)
    for lane in map(_I32, range(LANES)):
        index = builder.zext(builder.extract_element(values[1], lane), cgutils.intp_t)
        entry = address(context, builder, signature.args[0], values[0], [index], found.type.element)
        found = builder.insert_element(found, builder.load(entry), lane)
    return found


def _write(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    builder.store(values[2], _lanes_at(context, builder, signature, values), align=4)
    return context.get_dummy_value()


_define(
    read,
    lambda array, _: Lanes(array.dtype)(array, types.UniTuple(types.intp, array.ndim)),
    lambda context, builder, *call: builder.load(_lanes_at(context, builder, *call), align=4),
    types.Array,
    types.UniTuple,
)
_define(
    write,
    lambda array, *_: types.none(array, types.UniTuple(types.intp, array.ndim), Lanes(array.dtype)),
    _write,
    types.Array,
    types.UniTuple,
    Lanes,
)
_define(gather, lambda array, _: Lanes(array.dtype)(array, _WHOLE), _gather, types.Array, Lanes)
_define(
    where,
    lambda _, *sides: _widest(*sides)(_MASK, _widest(*sides), _widest(*sides)),
    lambda context, builder, signature, values: builder.select(*values),
    Lanes,
    Lanes,
    Lanes,
)
_define(
    operator.getitem,
    lambda kind, _: kind.dtype(kind, types.intp) if isinstance(kind, Lanes) else None,
    lambda context, builder, signature, values: builder.extract_element(*values),
    Lanes,
    types.Integer,
)
