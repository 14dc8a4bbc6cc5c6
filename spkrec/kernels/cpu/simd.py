"""A SIMD vector type for Numba, so that kernels can keep their sums in registers.

A vector holds LANES numbers, usually one per frame. Arithmetic and comparisons act lane by lane, and a
scalar operand is repeated across the lanes. LLVM maps vectors onto whatever registers the CPU has.
Loads and stores address C-contiguous matrices by (row, column) and check no bounds.
"""

import math
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numba
from llvmlite import ir
from numba.core import cgutils, codegen, config, types
from numba.core.typing.templates import AbstractTemplate, infer_global, signature
from numba.extending import lower_builtin, lower_cast, models, register_model


def count_lanes() -> int:
    """The float32 numbers in two registers. With that size, four running sums keep a core's units busy."""
    chosen = config.CPU_FEATURES  # type: ignore[attr-defined]
    # NUMBA_CPU_NAME=generic makes `chosen` empty. The code must then suit any CPU, not only this one.
    features = codegen.get_host_cpu_features() if chosen is None else chosen
    return 32 if "+avx512f" in features else 16


LANES = count_lanes()
intrinsic: Any = numba.extending.intrinsic  # its stubs count the typing context as an argument
INT32 = ir.IntType(32)


class Vector(types.Type):
    def __init__(self, dtype: Any) -> None:
        self.dtype = dtype
        super().__init__(f"Vector({dtype})")


@register_model(Vector)
class VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: Vector) -> None:
        lane = manager.lookup(vector.dtype).get_value_type()
        super().__init__(manager, vector, ir.VectorType(lane, LANES))


def _repeat(builder: Any, scalar: Any) -> Any:
    empty = ir.Constant(ir.VectorType(scalar.type, LANES), ir.Undefined)
    first = builder.insert_element(empty, scalar, INT32(0))
    return builder.shuffle_vector(first, empty, ir.Constant(ir.VectorType(INT32, LANES), None))


def _call(builder: Any, name: str, result: Any, *args: Any) -> Any:
    function_type = ir.FunctionType(result, [arg.type for arg in args])
    return builder.call(cgutils.get_or_insert_function(builder.module, function_type, name), args)


def _suffix(vector: Any) -> str:
    return f"v{LANES}{vector.element.intrinsic_name}"


@lower_cast(types.Number, Vector)
def _from_scalar(context: Any, builder: Any, source: Any, target: Vector, value: Any) -> Any:
    return _repeat(builder, context.cast(builder, value, source, target.dtype))


@lower_cast(Vector, Vector)
def _convert(context: Any, builder: Any, source: Vector, target: Vector, value: Any) -> Any:
    convert = builder.fpext if target.dtype.bitwidth > source.dtype.bitwidth else builder.fptrunc
    convert = builder.fptosi if isinstance(target.dtype, types.Integer) else convert
    return convert(value, context.get_value_type(target))


def _lanewise(function: Any, arity: int, emit: Callable[..., Any], compares: bool = False) -> None:
    """Overload `function` for vectors with the LLVM code from `emit`. Operands take the widest precision."""

    @infer_global(function)
    class Typing(AbstractTemplate):
        def generic(self, args: Any, keywords: Any) -> Any:
            vectors = [arg for arg in args if isinstance(arg, Vector)]
            if not vectors or len(args) != arity:
                return None
            widest = max(vectors, key=lambda vector: vector.dtype.bitwidth)
            return signature(Vector(types.boolean) if compares else widest, *[widest] * arity)

    lower_builtin(function, *[Vector] * arity)(lambda context, builder, _, args: emit(builder, *args))


def _arithmetic(name: str) -> Callable[..., Any]:
    return lambda builder, a, b: getattr(builder, name)(a, b, flags=["contract"])


def _comparison(symbol: str) -> Callable[..., Any]:
    return lambda builder, a, b: builder.fcmp_ordered(symbol, a, b)


def _extreme(symbol: str) -> Callable[..., Any]:
    return lambda builder, a, b: builder.select(builder.fcmp_ordered(symbol, a, b), a, b)


def _builtin(name: str) -> Callable[..., Any]:
    return lambda builder, a: _call(builder, f"llvm.{name}.{_suffix(a.type)}", a.type, a)


def maximum(a: Any, b: Any) -> Any:
    """The larger value in each lane; `b` where either is NaN. `_lanewise` gives this its body."""


def minimum(a: Any, b: Any) -> Any:
    """The smaller value in each lane; `b` where either is NaN. `_lanewise` gives this its body."""


for _name, _instruction in {"add": "fadd", "sub": "fsub", "mul": "fmul", "truediv": "fdiv"}.items():
    _lanewise(getattr(operator, _name), 2, _arithmetic(_instruction))
    _lanewise(getattr(operator, f"i{_name}"), 2, _arithmetic(_instruction))
_lanewise(operator.lt, 2, _comparison("<"), compares=True)
_lanewise(operator.gt, 2, _comparison(">"), compares=True)
_lanewise(math.isnan, 1, lambda builder, a: builder.fcmp_unordered("uno", a, a), compares=True)
_lanewise(maximum, 2, _extreme(">"))
_lanewise(minimum, 2, _extreme("<"))
_lanewise(abs, 1, _builtin("fabs"))
_lanewise(math.sqrt, 1, _builtin("sqrt"))
_lanewise(math.floor, 1, _builtin("floor"))


def _converter(vector: Vector) -> Any:
    @intrinsic
    def convert(typing: Any, value: Any) -> Any:
        return vector(vector), lambda context, builder, _, args: args[0]

    return convert


single = _converter(Vector(types.float32))  # a float32 vector from a scalar or another vector
double = _converter(Vector(types.float64))


@intrinsic
def where(typing: Any, mask: Any, chosen: Any, other: Any) -> Any:
    vector = chosen if isinstance(chosen, Vector) else other
    return vector(mask, vector, vector), lambda context, builder, _, args: builder.select(*args)


@intrinsic
def any_lane(typing: Any, mask: Any) -> Any:
    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        bits = builder.bitcast(args[0], ir.IntType(LANES))
        return builder.icmp_unsigned("!=", bits, bits.type(0))

    return types.boolean(mask), emit


@intrinsic
def lane_sum(typing: Any, vector: Any) -> Any:
    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        lane = args[0].type.element
        total = _call(builder, f"llvm.vector.reduce.fadd.{_suffix(args[0].type)}", lane, lane(-0.0), args[0])
        total.fastmath.add("reassoc")
        return total

    return vector.dtype(vector), emit


def _address(context: Any, builder: Any, matrix: Any, args: Any) -> tuple[Any, Any, int]:
    """The pointer, vector type and alignment of `matrix[row, column:]`, for args (matrix, row, column)."""
    assert matrix.ndim == 2 and matrix.layout == "C", "vectors address C-contiguous matrices"
    array = context.make_array(matrix)(context, builder, args[0])
    pointer = cgutils.get_item_pointer(context, builder, matrix, array, args[1:3])
    vector = context.get_value_type(Vector(matrix.dtype))
    return builder.bitcast(pointer, vector.as_pointer()), vector, matrix.dtype.bitwidth // 8


@intrinsic
def load(typing: Any, matrix: Any, row: Any, column: Any) -> Any:
    """matrix[row, column : column + LANES] as a vector."""

    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        pointer, vector, alignment = _address(context, builder, matrix, args)
        return builder.load(pointer, align=alignment, typ=vector)

    return Vector(matrix.dtype)(matrix, types.intp, types.intp), emit


@intrinsic
def load_first(typing: Any, matrix: Any, row: Any, column: Any, count: Any) -> Any:
    """Like `load`, but reads only `count` lanes and sets the others to zero."""

    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        pointer, vector, alignment = _address(context, builder, matrix, args)
        lanes = ir.Constant(ir.VectorType(INT32, LANES), list(range(LANES)))
        mask = builder.icmp_signed("<", lanes, _repeat(builder, args[3]))
        name = f"llvm.masked.load.{_suffix(vector)}.p0"
        return _call(builder, name, vector, pointer, INT32(alignment), mask, ir.Constant(vector, None))

    return Vector(matrix.dtype)(matrix, types.intp, types.intp, types.int32), emit


@intrinsic
def store(typing: Any, matrix: Any, row: Any, column: Any, value: Any) -> Any:
    """Set matrix[row, column : column + LANES] to a vector, or to a repeated scalar."""

    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        pointer, _, alignment = _address(context, builder, matrix, args)
        builder.store(args[3], pointer, align=alignment)
        return context.get_dummy_value()

    return types.none(matrix, types.intp, types.intp, Vector(matrix.dtype)), emit


@intrinsic
def prefetch(typing: Any, matrix: Any, row: Any, column: Any) -> Any:
    """Ask early for the cache lines that `load` would read. An address outside the matrix does no harm."""

    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        pointer = builder.bitcast(_address(context, builder, matrix, args)[0], cgutils.voidptr_t)
        for offset in range(0, LANES * matrix.dtype.bitwidth // 8, 64):
            line = builder.gep(pointer, [INT32(offset)])
            # The three flags mean: for reading, keep in every cache level, data and not code.
            _call(builder, "llvm.prefetch.p0", ir.VoidType(), line, INT32(0), INT32(3), INT32(1))
        return context.get_dummy_value()

    return types.none(matrix, types.intp, types.intp), emit


@intrinsic
def four_columns(typing: Any, matrix: Any, row: Any, column: Any) -> Any:
    """matrix[row : row + LANES, column : column + 4] as four vectors, repeating the matrix's last row.

    Rows may lie any distance apart, but each must be contiguous.
    """

    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        array = context.make_array(matrix)(context, builder, args[0])
        last = builder.sub(builder.extract_value(array.shape, 0), args[1].type(1))
        piece = ir.VectorType(context.get_value_type(matrix.dtype), 4)

        def read(lane: int) -> Any:
            index = builder.add(args[1], last.type(lane))
            index = builder.select(builder.icmp_signed("<", index, last), index, last)
            pointer = cgutils.get_item_pointer(context, builder, matrix, array, [index, args[2]])
            return builder.load(builder.bitcast(pointer, piece.as_pointer()), align=1, typ=piece)

        def shuffle(a: Any, b: Any, picks: Sequence[int]) -> Any:
            return builder.shuffle_vector(a, b, ir.Constant(ir.VectorType(INT32, len(picks)), list(picks)))

        def join(lanes: range) -> Any:
            if len(lanes) == 1:
                return read(lanes[0])
            half = len(lanes) // 2
            return shuffle(join(lanes[:half]), join(lanes[half:]), range(4 * len(lanes)))

        def zipped(a: Any, b: Any, picks: list[int]) -> Any:
            """The same shuffle in every group of four, which is one instruction on any CPU."""
            return shuffle(a, b, [n + k % 4 + k // 4 * LANES for n in range(0, LANES, 4) for k in picks])

        # Two rounds of shuffles transpose each 4 × 4 block of (rows, columns).
        a, b, c, d = (join(range(first, LANES, 4)) for first in range(4))
        halves = [(zipped(a, b, picks), zipped(c, d, picks)) for picks in ([0, 4, 1, 5], [2, 6, 3, 7])]
        columns = [zipped(*pair, picks) for pair in halves for picks in ([0, 1, 4, 5], [2, 3, 6, 7])]
        return context.make_tuple(builder, result, columns)

    result = types.UniTuple(Vector(matrix.dtype), 4)
    return result(matrix, types.intp, types.intp), emit


def _integers(value: int) -> Any:
    return ir.Constant(ir.VectorType(INT32, LANES), [value] * LANES)


@intrinsic
def power_of_two(typing: Any, exponent: Any) -> Any:
    """2 ** exponent in float32, for whole exponents from -126 to 127."""

    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        biased = builder.add(builder.fptosi(args[0], ir.VectorType(INT32, LANES)), _integers(127))
        return builder.bitcast(builder.shl(biased, _integers(23)), args[0].type)

    return Vector(types.float32)(Vector(types.float32)), emit


@intrinsic
def binary_exponent(typing: Any, value: Any) -> Any:
    """floor(log2(value)) for positive, normal float32 values."""

    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        biased = builder.lshr(builder.bitcast(args[0], ir.VectorType(INT32, LANES)), _integers(23))
        return builder.sitofp(builder.sub(biased, _integers(127)), args[0].type)

    return Vector(types.float32)(Vector(types.float32)), emit
