"""Register-tiled matmuls in LLVM IR, which Numba's auto-vectorizer cannot generate."""

from typing import Any

from llvmlite import binding, ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

_HAS_AVX512 = bool(binding.get_host_cpu_features().get("avx512f"))
LANE_COUNT = 16 if _HAS_AVX512 else 8  # float32 values per vector register.
REGISTER_COUNT = 32 if _HAS_AVX512 else 16


def create_tile_matmul(row_count: int, vector_count: int) -> Any:
    """Create a Numba intrinsic that computes one tile of C[i, j] = Σ_k A[i, k] B[k, j].

    The intrinsic takes three tuples that start with a flat float32 array: (C, offset, row stride),
    (A, offset, row stride, k stride) and (B, offset, k stride). Its last two arguments are the size
    of the k dimension, and whether to add to C instead of overwriting it. It checks no bounds.

    Args:
        row_count: number of rows in the tile.
        vector_count: number of vectors of LANE_COUNT columns in each row.
    """
    vector_type = ir.VectorType(ir.FloatType(), LANE_COUNT)
    zero_vector = vector_type(None)
    first_lane = ir.Constant(ir.IntType(32), 0)
    broadcast_mask = ir.Constant(ir.VectorType(ir.IntType(32), LANE_COUNT), [0] * LANE_COUNT)

    def generate_ir(context: Any, builder: Any, signature: Any, args: Any) -> None:
        inner_size, accumulate = args[3:]

        def unpack_operand(operand_index: int) -> list[Any]:
            """Return the pointer to the first element of an operand, followed by its strides."""
            array, offset, *strides = cgutils.unpack_tuple(builder, args[operand_index])
            array_type = signature.args[operand_index][0]
            data_ptr = context.make_array(array_type)(context, builder, array).data
            return [builder.gep(data_ptr, [offset]), *strides]

        def advance_pointer(pointer: Any, count: Any, stride: Any) -> Any:
            if isinstance(count, int):
                count = inner_size.type(count)
            return builder.gep(pointer, [builder.mul(stride, count)])

        def get_vector_pointer(row_ptr: Any, vector_index: int) -> Any:
            pointer = advance_pointer(row_ptr, vector_index, inner_size.type(LANE_COUNT))
            return builder.bitcast(pointer, vector_type.as_pointer())

        c_ptr, c_row_stride = unpack_operand(0)
        a_ptr, a_row_stride, a_inner_stride = unpack_operand(1)
        b_ptr, b_inner_stride = unpack_operand(2)
        accumulators = {
            (i, j): cgutils.alloca_once_value(builder, zero_vector)
            for i in range(row_count)
            for j in range(vector_count)
        }
        with cgutils.for_range(builder, inner_size) as loop:
            b_row_ptr = advance_pointer(b_ptr, loop.index, b_inner_stride)
            a_column_ptr = advance_pointer(a_ptr, loop.index, a_inner_stride)
            b_vectors = [
                builder.load(get_vector_pointer(b_row_ptr, j), align=4) for j in range(vector_count)
            ]
            for i in range(row_count):
                a_scalar = builder.load(advance_pointer(a_column_ptr, i, a_row_stride))
                a_vector = builder.insert_element(zero_vector, a_scalar, first_lane)
                a_vector = builder.shuffle_vector(a_vector, a_vector, broadcast_mask)
                for j in range(vector_count):
                    term = builder.fmul(a_vector, b_vectors[j], flags=["contract"])
                    total = builder.fadd(builder.load(accumulators[i, j]), term, flags=["contract"])
                    builder.store(total, accumulators[i, j])
        for (i, j), accumulator in accumulators.items():
            output_ptr = get_vector_pointer(advance_pointer(c_ptr, i, c_row_stride), j)
            total = builder.load(accumulator)
            initial = builder.select(accumulate, builder.load(output_ptr, align=4), zero_vector)
            builder.store(builder.fadd(initial, total), output_ptr, align=4)

    @intrinsic
    def multiply_tile(
        typing_context: Any, c: Any, a: Any, b: Any, inner_size: Any, accumulate: Any
    ) -> Any:
        operand_types = [
            types.Tuple([types.unliteral(field) for field in operand]) for operand in (c, a, b)
        ]
        return types.void(*operand_types, types.int64, types.boolean), generate_ir

    return multiply_tile
