"""Vectors of float32 for numba.

LLVM's own vectoriser leaves a scalar tail on rows of 100 numbers, keeps no tile in registers and has no ``exp``.
These types spell the vectors out, and LLVM maps them to the registers of whatever processor it compiles for.
A *narrow* vector has ``LANES`` numbers, a *double* one twice and a *wide* one four times as many. Arithmetic follows
IEEE 754, so NaN and infinity survive.
"""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from llvmlite import binding, ir
from numba import config, types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

from .launch import helper

_FEATURES = config.CPU_FEATURES if config.CPU_FEATURES is not None else binding.get_host_cpu_features().flatten()
_MASKS_ARE_FREE = "+avx512f" in _FEATURES
LANES = 16 if _MASKS_ARE_FREE else 8
DOUBLE = 2 * LANES
WIDE = 4 * LANES
#: Holds one bit for each lane of a wide vector.
SIGN_BITS = torch.int64 if WIDE == 64 else torch.int32
#: A tile of four wide vectors takes sixteen registers, which is all that AVX2 has. There it is made in two halves.
TILE_FITS = _MASKS_ARE_FREE

_FLOAT = ir.FloatType()
_INT = ir.IntType(32)


class Vector(types.Type):
    """The numba type of ``width`` numbers held in registers."""

    def __init__(self, width: int) -> None:
        self.width = width
        super().__init__(name=f"Vector({width})")


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: Vector) -> None:
        super().__init__(manager, vector, ir.VectorType(_FLOAT, vector.width))


def _call(builder: Any, name: str, result: Any, *arguments: Any) -> Any:
    signature = ir.FunctionType(result, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, name), arguments)


def _shuffle(builder: Any, first: Any, second: Any, lanes: list[int]) -> Any:
    return builder.shuffle_vector(first, second, ir.Constant(ir.VectorType(_INT, len(lanes)), lanes))


def _filled(element: Any, width: int, value: float) -> Any:
    return ir.Constant(ir.VectorType(element, width), [value] * width)


def _as_vector(context: Any, builder: Any, value: Any, kind: Any, width: int) -> Any:
    if isinstance(kind, Vector):
        return value
    number = context.cast(builder, value, kind, types.float32)
    single = builder.insert_element(_filled(_FLOAT, 1, 0.0), number, _INT(0))
    return _shuffle(builder, single, single, [0] * width)


def _widest(*kinds: Any) -> Vector | None:
    return next((kind for kind in kinds if isinstance(kind, Vector)), None)


def _lanewise(emit: Callable[..., Any]) -> Callable[..., Any]:
    """Make the code generator of an operation on vectors, in which a number stands for a vector full of it."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        width = signature.return_type.width
        operands = zip(values, signature.args, strict=True)
        return emit(builder, *(_as_vector(context, builder, value, kind, width) for value, kind in operands))

    return generate


def _define_operator(function: Any, instruction: str) -> None:
    type_callable(function)(lambda context: lambda left, right: _widest(left, right))
    generate = _lanewise(lambda builder, left, right: getattr(builder, instruction)(left, right, flags=["contract"]))
    for operands in ((Vector, Vector), (Vector, types.Number), (types.Number, Vector)):
        lower_builtin(function, *operands)(generate)


_define_operator(operator.add, "fadd")
_define_operator(operator.sub, "fsub")
_define_operator(operator.mul, "fmul")
_define_operator(operator.truediv, "fdiv")


def _unary(emit: Callable[[Any, Any], Any]) -> Any:
    return intrinsic(lambda typing, vector: (vector(vector), _lanewise(emit)))


def _llvm_function(name: str) -> Any:
    return _unary(lambda builder, x: _call(builder, f"llvm.{name}.v{x.type.count}f32", x.type, x))


absolute = _llvm_function("fabs")
sqrt = _llvm_function("sqrt")


def _emit_shift_to_exponent(builder: Any, vector: Any) -> Any:
    bits = builder.bitcast(vector, ir.VectorType(_INT, vector.type.count))
    return builder.bitcast(builder.shl(bits, _filled(_INT, vector.type.count, 23)), vector.type)


_shift_to_exponent = _unary(_emit_shift_to_exponent)


@intrinsic
def if_less(typing: Any, left: Any, right: Any, then: Any, otherwise: Any) -> Any:
    """Take ``then`` in the lanes where ``left < right``, and ``otherwise`` in the rest, those with NaN included."""
    generate = _lanewise(lambda builder, a, b, yes, no: builder.select(builder.fcmp_ordered("<", a, b), yes, no))
    return _widest(left, right, then, otherwise)(left, right, then, otherwise), generate  # type: ignore[misc]


def _filler(width: int) -> Any:
    return intrinsic(lambda typing, number: (Vector(width)(number), _lanewise(lambda builder, vector: vector)))


full = _filler(LANES)
full_double = _filler(DOUBLE)
full_wide = _filler(WIDE)


@intrinsic
def sign_bits(typing: Any, wide: Any) -> Any:
    """Return an integer with one bit for each lane, set where the lane is negative."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        bits = builder.bitcast(values[0], ir.VectorType(_INT, WIDE))
        return builder.bitcast(builder.icmp_signed("<", bits, _filled(_INT, WIDE, 0)), ir.IntType(WIDE))

    return types.Integer.from_bitwidth(WIDE)(wide), generate


@intrinsic
def with_signs(typing: Any, number: Any, bits: Any) -> Any:
    """Fill a wide vector with a number, negated in the lanes whose :func:`sign_bits` are set."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        vector = _as_vector(context, builder, values[0], number, WIDE)
        integers = ir.VectorType(_INT, WIDE)
        words = builder.bitcast(values[1], ir.VectorType(_INT, WIDE // 32))
        spread = _shuffle(builder, words, words, [lane // 32 for lane in range(WIDE)])
        shifted = builder.shl(spread, ir.Constant(integers, [31 - lane % 32 for lane in range(WIDE)]))
        signs = builder.and_(shifted, _filled(_INT, WIDE, -(2**31)))
        return builder.bitcast(builder.xor(builder.bitcast(vector, integers), signs), vector.type)

    return Vector(WIDE)(number, bits), generate


def _address(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    """Return the address of ``array[row, column]``, given by the first three arguments."""
    array = context.make_array(signature.args[0])(context, builder, values[0])
    index = [context.cast(builder, values[i], signature.args[i], types.intp) for i in (1, 2)]
    return cgutils.get_item_pointer(context, builder, signature.args[0], array, index)


def _store_in_pieces(builder: Any, pointer: Any, vector: Any, count: Any) -> None:
    """Write fewer lanes than there are, by halves. AVX2's masked store takes AMD's processors dozens of cycles."""
    width = vector.type.count // 2
    element = vector.type.element
    pointer = builder.bitcast(pointer, element.as_pointer())
    while width:
        piece = builder.and_(count, count.type(width))
        wanted = builder.icmp_signed("!=", piece, count.type(0))
        low, high = (_shuffle(builder, vector, vector, list(range(at, at + width))) for at in (0, width))
        with builder.if_then(wanted):
            builder.store(low, builder.bitcast(pointer, low.type.as_pointer()), align=1)
        pointer = builder.gep(pointer, [piece])
        vector = builder.select(wanted, high, low)
        width = width // 2


def _access(context: Any, builder: Any, signature: Any, values: Any, width: int, stored: Any = None) -> Any:
    """Load or store the first ``count`` lanes at ``array[row, column]``, touching no memory past them."""
    pointer = _address(context, builder, signature, values)
    vector = ir.VectorType(context.get_data_type(signature.args[0].dtype), width)
    pointer = builder.bitcast(pointer, vector.as_pointer())
    long = ir.IntType(64)
    count = context.cast(builder, values[3], signature.args[3], types.int64)
    whole = builder.icmp_signed(">=", count, long(width))
    bits = builder.select(whole, long(-1), builder.sub(builder.shl(long(1), count), long(1)))
    mask = builder.bitcast(builder.trunc(bits, ir.IntType(width)), ir.VectorType(ir.IntType(1), width))
    suffix = f"v{width}{vector.element.intrinsic_name}.p0"
    result = cgutils.alloca_once(builder, vector)

    def emit(lanes: Any) -> None:
        if stored is None:
            loaded = _call(builder, f"llvm.masked.load.{suffix}", vector, pointer, _INT(1), lanes, vector(None))
            builder.store(loaded, result)
        else:
            _call(builder, f"llvm.masked.store.{suffix}", ir.VoidType(), stored, pointer, _INT(1), lanes)

    if _MASKS_ARE_FREE:
        emit(mask)
    else:
        with builder.if_else(whole, likely=True) as (unmasked, masked):
            with unmasked:
                emit(_filled(ir.IntType(1), width, 1))
            with masked:
                if stored is None:
                    counts = builder.insert_element(_filled(_INT, 1, 0), builder.trunc(count, _INT), _INT(0))
                    lanes = ir.Constant(ir.VectorType(_INT, width), list(range(width)))
                    emit(builder.icmp_signed("<", lanes, _shuffle(builder, counts, counts, [0] * width)))
                else:
                    _store_in_pieces(builder, pointer, stored, count)
    return builder.load(result)


def _loader(width: int) -> Any:
    def load(typing: Any, array: Any, row: Any, column: Any, count: Any) -> Any:
        """Read ``array[row, column:][:count]``, padded with zeros. A uint16 array holds bfloat16."""

        def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            vector = _access(context, builder, signature, values, width)
            if array.dtype == types.uint16:
                bits = builder.shl(builder.zext(vector, ir.VectorType(_INT, width)), _filled(_INT, width, 16))
                vector = builder.bitcast(bits, ir.VectorType(_FLOAT, width))
            return vector

        return Vector(width)(array, row, column, count), generate

    return intrinsic(load)


load = _loader(LANES)
load_double = _loader(DOUBLE)
load_wide = _loader(WIDE)


@intrinsic
def store(typing: Any, array: Any, row: Any, column: Any, count: Any, vector: Any) -> Any:
    """Write the first ``count`` lanes of ``vector`` to ``array[row, column:]``."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        stored = values[4]
        width = vector.width
        if array.dtype == types.uint16:
            bits = builder.add(builder.bitcast(stored, ir.VectorType(_INT, width)), _filled(_INT, width, 0x8000))
            stored = builder.trunc(builder.lshr(bits, _filled(_INT, width, 16)), ir.VectorType(ir.IntType(16), width))
        _access(context, builder, signature, values, width, stored)

    return types.none(array, row, column, count, vector), generate


@intrinsic
def prefetch(typing: Any, array: Any, row: Any, column: Any) -> Any:
    """Start to bring ``array[row, column]`` into the cache. An address outside the array does no harm."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        pointer = builder.bitcast(_address(context, builder, signature, values), cgutils.voidptr_t)
        _call(builder, "llvm.prefetch.p0", ir.VoidType(), pointer, _INT(0), _INT(3), _INT(1))

    return types.none(array, row, column), generate


@helper
def prefetch_row(array: np.ndarray, row: int) -> None:
    """Start to bring the beginning of a row into the cache. The processor follows on with the rest."""
    for column in range(0, min(array.shape[1], 128), 16):
        prefetch(array, row, column)


@intrinsic
def _first_quarter(typing: Any, wide: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return _shuffle(builder, values[0], values[0], list(range(LANES)))

    return Vector(LANES)(wide), generate


@helper
def add_wide(array: np.ndarray, row: int, at: int, wide: Any) -> None:
    """Add a wide vector to ``array[row, at:]``, as far as the row goes."""
    count = array.shape[1] - at
    if count <= LANES:
        store(array, row, at, count, load(array, row, at, count) + _first_quarter(wide))
    else:
        store(array, row, at, count, load_wide(array, row, at, count) + wide)


@intrinsic
def join(typing: Any, first: Any, second: Any, third: Any, fourth: Any) -> Any:
    """Make one wide vector of four narrow ones."""

    def emit(builder: Any, a: Any, b: Any, c: Any, d: Any) -> Any:
        half = list(range(2 * LANES))
        return _shuffle(builder, _shuffle(builder, a, b, half), _shuffle(builder, c, d, half), list(range(WIDE)))

    return Vector(WIDE)(first, second, third, fourth), _lanewise(emit)


def _fold(builder: Any, vector: Any, groups: int, combine: Callable[[Any, Any], Any]) -> Any:
    """Reduce each of ``groups`` equal runs of lanes to one lane, all in the same order."""
    while (half := vector.type.count // groups // 2) > 0:
        low = [2 * half * group + lane for group in range(groups) for lane in range(half)]
        high = [lane + half for lane in low]
        vector = combine(_shuffle(builder, vector, vector, low), _shuffle(builder, vector, vector, high))
    return vector


@intrinsic
def quarter_totals(typing: Any, wide: Any) -> Any:
    """Sum each quarter of a wide vector, which gives a vector of four."""
    return Vector(4)(wide), _lanewise(lambda builder, vector: _fold(builder, vector, 4, builder.fadd))


def _reduction(combine: Callable[[Any, Any, Any], Any]) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.extract_element(_fold(builder, values[0], 1, lambda a, b: combine(builder, a, b)), _INT(0))

    return intrinsic(lambda typing, vector: (types.float32(vector), generate))


total = _reduction(lambda builder, a, b: builder.fadd(a, b))
largest = _reduction(lambda builder, a, b: builder.select(builder.fcmp_ordered("<", a, b), b, a))


@helper
def at_least(vector: Any, floor: Any) -> Any:
    """Raise each lane to ``floor``. NaN in ``vector`` stays."""
    return if_less(vector, floor, floor, vector)


@helper
def exp(x: Any) -> Any:
    """Return ``e ** x`` for ``x <= 0``, and 0 below -60, where products of the result would turn subnormal."""
    # Adding 1.5 * 2**23 rounds to an integer and leaves it in the low bits; 127 is the exponent's bias.
    shifted = x * 1.4426950408889634 + (12582912.0 + 127.0)
    power = shifted - (12582912.0 + 127.0)
    rest = x - power * 0.693359375 + power * 2.1219444005469057e-4
    series = 1.0 + rest * (1.0 + rest * (0.5 + rest * (1 / 6 + rest * (1 / 24 + rest * (1 / 120 + rest * (1 / 720))))))
    return if_less(x, -60.0, 0.0, series * _shift_to_exponent(shifted))
