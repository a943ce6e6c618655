"""SciPy's BLAS and LAPACK routines, for Numba kernels that operate on blocks inside larger arrays.

Each routine takes its Fortran arguments as one tuple: integers, floats, characters as their code points, and
`get_pointer(array, offset)` for a matrix. LAPACK's `info` is passed as 0 and is not read.
"""

from typing import Any

from llvmlite import binding, ir
from numba import types
from numba.core import cgutils
from numba.extending import get_cython_function_address, intrinsic

LEFT, RIGHT, LOWER, TRANSPOSE, NO_TRANSPOSE, NON_UNIT = map(ord, "LRLTNN")


def _define_get_pointer(typing_context: Any, array_type: Any, offset_type: Any) -> Any:
    """Define the intrinsic `get_pointer(array, offset)`, which returns the address of `array[offset]`."""

    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        data = context.make_array(array_type)(context, builder, arguments[0]).data
        return builder.gep(data, [context.cast(builder, arguments[1], offset_type, types.intp)])

    return types.CPointer(types.float64)(array_type, offset_type), generate_code


get_pointer: Any = intrinsic(_define_get_pointer)


def _bind_routine(library: str, name: str) -> Any:
    """Return an intrinsic that calls the routine `name` of `library`, which is "blas" or "lapack"."""
    # Calling by symbol, not by address, lets Numba cache the compiled code.
    symbol = f"cenpois_{name}"
    binding.add_symbol(symbol, get_cython_function_address(f"scipy.linalg.cython_{library}", name))

    def define_call(typing_context: Any, argument_types: Any) -> Any:
        def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            pointers = []
            values = cgutils.unpack_tuple(builder, arguments[0])
            for argument_type, value in zip(argument_types, values, strict=True):
                if isinstance(argument_type, types.Integer):
                    value = context.cast(builder, value, argument_type, types.int32)
                if not isinstance(argument_type, types.CPointer):
                    value = cgutils.alloca_once_value(builder, value)
                pointers.append(builder.bitcast(value, cgutils.voidptr_t))
            function_type = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t] * len(pointers))
            builder.call(cgutils.get_or_insert_function(builder.module, function_type, symbol), pointers)
            return context.get_dummy_value()

        return types.void(argument_types), generate_code

    return intrinsic(define_call)


dgemm = _bind_routine("blas", "dgemm")
dsymm = _bind_routine("blas", "dsymm")
dsyrk = _bind_routine("blas", "dsyrk")
dtrmm = _bind_routine("blas", "dtrmm")
dtrsm = _bind_routine("blas", "dtrsm")
dlauum = _bind_routine("lapack", "dlauum")
dtrtri = _bind_routine("lapack", "dtrtri")
