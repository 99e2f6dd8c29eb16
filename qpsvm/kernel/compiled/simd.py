"""`Lanes`: a row of floats that lives in vector registers, as a Numba type with ordinary arithmetic.

Numba's automatic vectoriser keeps no block of sums in registers, and vectorises neither exp nor argmax. With this
type those loops are written plainly, and LLVM maps them to whatever vector unit the machine has.
"""

import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils, codegen, config
from numba.extending import intrinsic, models, overload, register_model
from numpy.polynomial import chebyshev, polynomial

from qpsvm._util.jit import inline
from qpsvm.errors import BackendUnavailableError

if config.DISABLE_JIT:  # type: ignore[attr-defined]
    raise BackendUnavailableError('The compiled loops cannot run with NUMBA_DISABLE_JIT set. Unset it, or use "ipm".')

_STATED = config.CPU_FEATURES  # type: ignore[attr-defined]
_FEATURES = codegen.get_host_cpu_features() if _STATED is None else _STATED
BYTES = 256 if "+avx512f" in _FEATURES else 64
"""The size of a `Lanes`, chosen so that seven fit in the registers: 4 each with AVX-512 or NEON, 2 with AVX2."""


class Lanes(types.Type):
    def __init__(self, dtype: Any) -> None:
        self.dtype, self.count = dtype, 8 * BYTES // dtype.bitwidth
        super().__init__(name=f"Lanes({dtype})")


@register_model(Lanes)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, lanes: Lanes) -> None:
        super().__init__(manager, lanes, ir.VectorType(manager.lookup(lanes.dtype).get_value_type(), lanes.count))


def _broadcast(builder: Any, scalar: Any, count: int) -> Any:
    int32 = ir.IntType(32)
    vector = builder.insert_element(ir.VectorType(scalar.type, count)(ir.Undefined), scalar, int32(0))
    return builder.shuffle_vector(vector, vector, ir.VectorType(int32, count)(None))


def _lanewise(build: Callable[..., Any], *operands: Any) -> Any:
    """The signature and code of an operation on `Lanes`. A scalar operand stands for all lanes."""
    lanes = next((operand for operand in operands if isinstance(operand, Lanes)), None)
    if lanes is None:
        return None

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        vectors = [
            value
            if kind == lanes
            else _broadcast(builder, context.cast(builder, value, kind, lanes.dtype), lanes.count)
            for value, kind in zip(values, signature.args, strict=True)
        ]
        return build(builder, *vectors)

    return lanes(*operands), generate


def _binary(build: Callable[..., Any]) -> Any:
    return intrinsic(lambda typing, a, b: _lanewise(build, a, b))


def _define_operator(symbol: Any, instruction: str) -> None:
    # "contract" lets a * b + c become one fused instruction, and allows no other reordering.
    operation = _binary(lambda builder, a, b: getattr(builder, instruction)(a, b, flags=["contract"]))

    @overload(symbol, jit_options={"forceinline": True})
    def implement(a: Any, b: Any) -> Any:
        def apply(a: Any, b: Any) -> Any:
            return operation(a, b)

        return apply if isinstance(a, Lanes) or isinstance(b, Lanes) else None


_define_operator(operator.add, "fadd")
_define_operator(operator.sub, "fsub")
_define_operator(operator.mul, "fmul")
_define_operator(operator.truediv, "fdiv")


def _bits(builder: Any, vector: Any) -> Any:
    return builder.bitcast(vector, ir.VectorType(ir.IntType(8 * BYTES // vector.type.count), vector.type.count))


def _if_greater(builder: Any, a: Any, b: Any, yes: Any, no: Any) -> Any:
    return builder.select(builder.fcmp_ordered(">", a, b), yes, no)


def _distance(builder: Any, a: Any, b: Any) -> Any:
    bits = _bits(builder, builder.fsub(a, b))
    return builder.bitcast(builder.and_(bits, bits.type(2 ** (bits.type.element.width - 1) - 1)), a.type)


def _scale(builder: Any, a: Any, rounded: Any) -> Any:
    bits = _bits(builder, rounded)
    exponent = builder.shl(bits, bits.type(23 if bits.type.element.width == 32 else 52))
    return builder.bitcast(builder.add(_bits(builder, a), exponent), a.type)


maximum = _binary(lambda builder, a, b: _if_greater(builder, a, b, a, b))
minimum = _binary(lambda builder, a, b: _if_greater(builder, a, b, b, a))
distance = _binary(_distance)
_times_power_of_two = _binary(_scale)
if_greater: Any = intrinsic(lambda typing, a, b, yes, no: _lanewise(_if_greater, a, b, yes, no))


def _address(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    data = context.make_array(signature.args[0])(context, builder, values[0]).data
    return builder.gep(data, [context.cast(builder, values[1], signature.args[1], types.intp)])


def _count_of(typing: Any, array: Any) -> Any:
    return types.intp(array), lambda context, *_: context.get_constant(types.intp, Lanes(array.dtype).count)


def _item(typing: Any, array: Any, at: Any) -> Any:
    return array.dtype(array, at), lambda context, builder, *call: builder.load(_address(context, builder, *call))


def _load(typing: Any, array: Any, at: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        vector = context.get_value_type(signature.return_type)
        pointer = builder.bitcast(_address(context, builder, signature, values), vector.as_pointer())
        return builder.load(pointer, align=4, typ=vector)

    return Lanes(array.dtype)(array, at), generate


def _store(typing: Any, array: Any, at: Any, lanes: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        pointer = builder.bitcast(_address(context, builder, signature, values), values[2].type.as_pointer())
        builder.store(values[2], pointer, align=4)

    return (types.none(array, at, lanes), generate) if lanes == Lanes(array.dtype) else None


def _filled(typing: Any, array: Any, value: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return _broadcast(builder, context.cast(builder, values[1], value, array.dtype), signature.return_type.count)

    return Lanes(array.dtype)(array, value), generate


def _largest(typing: Any, lanes: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        kind = ir.FunctionType(values[0].type.element, [values[0].type])
        name = f"llvm.vector.reduce.fmax.v{lanes.count}f{lanes.dtype.bitwidth}"
        return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), values, fastmath=["nnan"])

    return lanes.dtype(lanes), generate


def _transpose(typing: Any, out: Any, at: Any, values: Any, rows: Any, d: Any, first: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        out_data, data, row_data = (
            context.make_array(signature.args[k])(context, builder, arguments[k]).data for k in (0, 2, 3)
        )
        eight, narrow = ir.VectorType(ir.DoubleType(), 8), ir.VectorType(context.get_value_type(out.dtype), 8)
        at, d, first = (context.cast(builder, arguments[k], signature.args[k], types.intp) for k in (1, 4, 5))
        vectors = []
        for lane in range(8):
            start = builder.add(builder.mul(builder.load(builder.gep(row_data, [d.type(lane)])), d), first)
            vectors.append(builder.load(builder.bitcast(builder.gep(data, [start]), eight.as_pointer()), align=8))
        vectors = [vector if narrow == eight else builder.fptrunc(vector, narrow) for vector in vectors]
        for bit in (1, 2, 4):  # Each stage swaps one bit of the row number with that bit of the column number.
            masks = [[k & ~bit | side | 8 * bool(k & bit) for k in range(8)] for side in (0, bit)]
            low, high = (ir.VectorType(ir.IntType(32), 8)(mask) for mask in masks)
            vectors = [
                builder.shuffle_vector(vectors[k & ~bit], vectors[k | bit], high if k & bit else low) for k in range(8)
            ]
        for k, vector in enumerate(vectors):
            place = builder.gep(out_data, [builder.add(at, at.type(k * Lanes(out.dtype).count))])
            builder.store(vector, builder.bitcast(place, narrow.as_pointer()), align=4)

    return types.none(out, at, values, rows, d, first), generate


def _add_atomically(typing: Any, array: Any, at: Any, amount: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        value = context.cast(builder, values[2], amount, array.dtype)
        return builder.atomic_rmw("add", _address(context, builder, signature, values), value, "seq_cst")

    return array.dtype(array, at, amount), generate


# Positions count elements from the start of a contiguous array, and are not checked.
count_of: Any = intrinsic(_count_of)
item: Any = intrinsic(_item)
load: Any = intrinsic(_load)
store: Any = intrinsic(_store)
filled: Any = intrinsic(_filled)
largest: Any = intrinsic(_largest)
transpose: Any = intrinsic(_transpose)
"""out[at + k * lanes + i] = values[rows[i] * d + first + k], for i and k below 8, from float64 values."""
add_atomically: Any = intrinsic(_add_atomically)
"""Returns the value before, which no other thread gets."""


def _series(terms: int) -> tuple[float, ...]:
    """(2^f - 1) / f on [-1/2, 1/2], highest power first: its Taylor series, interpolated at Chebyshev nodes.

    `terms` is odd.
    """
    taylor = [math.log(2) ** k / math.factorial(k) for k in range(1, 20)]
    nodes = chebyshev.cheb2poly([0] * terms + [1]) * 2.0 ** np.arange(terms + 1)
    return tuple(float(c) for c in polynomial.polydiv(taylor, nodes)[1][::-1])


def _constants(x: Any) -> Any:
    raise NotImplementedError("only for compiled code")


@overload(_constants, jit_options={"forceinline": True})
def _constants_by_precision(x: Any) -> Any:
    # Adding the second number rounds to an integer. The lowest exponent keeps later products from being subnormal.
    values = (_series(5), 1.5 * 2.0**23, -60.0) if x.dtype == types.float32 else (_series(11), 1.5 * 2.0**52, -290.0)

    def constants(x: Any) -> Any:
        return values

    return constants


@inline
def _split(x: Any, offset: float) -> Any:
    """(p + offset, n) with 2^x = (1 + p) 2^n, where n is held in the low bits of a float."""
    series, rounder, lowest = _constants(x)
    x = maximum(x, lowest)
    rounded = x + rounder
    f = x - (rounded - rounder)
    square, p = f * f, f * series[0] + series[1]
    for k in range(2, len(series) - 1, 2):  # Two terms at a time, which halves the chain of dependent steps.
        p = p * square + (f * series[k] + series[k + 1])
    return p * square + (f * series[-1] + offset), rounded


@inline
def exp2(x: Any) -> Any:
    """2^x, for x below 100."""
    mantissa, n = _split(x, 1.0)
    return _times_power_of_two(mantissa, n)


@inline
def tanh2(x: Any) -> Any:
    """(2^x - 1) / (2^x + 1), accurate near zero too."""
    p, n = _split(minimum(x, 60.0), 0.0)
    power = _times_power_of_two(p * 0.0 + 1.0, n)
    less_one = power * p + (power - 1.0)
    return less_one / (less_one + 2.0)
