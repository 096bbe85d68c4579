"""What a library needs besides its arena, as far as that is known without a C compiler."""

import re
from collections.abc import Iterable, Sequence

from mcugen.backend.assembly import MicroKernel
from mcugen.backend.helpers import called_functions, helpers_for
from mcugen.backend.kernel import Kernel

_LIBM = re.compile(
    r"(a?(sin|cos|tan)h?|atan2|exp2?|expm1|log(2|10|1p)?|pow|sqrt|erf|floor|ceil|trunc|round|rint|nearbyint"
    r"|fmod|fabs|fmin|fmax|hypot|copysign|ldexp|nextafter)f?"
)
# Frames are sized for -O0, where every local and many temporaries have a slot of their own.
_FRAME_BYTES = 96
_BYTES_PER_LOCAL = 8
_BYTES_PER_WIDE_OPERATION = 32
_LIBRARY_STACK_BYTES = 64
_LIBM_STACK_BYTES = 512
_CODE_BYTES_PER_OPERATOR = 3
_LIBM_CODE_BYTES = 1200


def libm_functions(code: str) -> list[str]:
    return [name for name in called_functions(code) if _LIBM.fullmatch(name)]


def stack_bound(kernels: Iterable[Kernel]) -> int:
    """For a 32-bit core at any optimization level. Interrupts come on top."""
    deepest = max(map(_kernel_stack, kernels), default=_LIBRARY_STACK_BYTES)
    return -(-(2 * _FRAME_BYTES + deepest) // 16) * 16


def estimate_code_bytes(code: str, micro_kernels: Sequence[MicroKernel]) -> int:
    operators = len(re.findall(r" [-+*/%<>=&|?]+ |[\[,;]", code))
    assembled = sum(kernel.code_bytes for kernel in micro_kernels)
    return _CODE_BYTES_PER_OPERATOR * operators + assembled + _LIBM_CODE_BYTES * len(libm_functions(code))


def _kernel_stack(kernel: Kernel) -> int:
    helpers = helpers_for(kernel.body)
    # Helpers may call each other, or be inlined, so their frames are added up.
    frames = _frame(kernel.body) + sum(_frame(helper) for helper in helpers if helper.count(";") > 1)
    library = _LIBM_STACK_BYTES if libm_functions("".join([kernel.body, *helpers])) else _LIBRARY_STACK_BYTES
    return frames + max([library, *(micro_kernel.stack_bytes for micro_kernel in kernel.micro_kernels)])


def _frame(code: str) -> int:
    declarations = re.findall(r"\b(?:u?int\d+_t|float|bool|int)\b[ *]+\w+(?:\[(\d+)\])?", code)
    slots = sum(int(count or 1) for count in declarations)
    return _FRAME_BYTES + _BYTES_PER_LOCAL * slots + _BYTES_PER_WIDE_OPERATION * code.count("(int64_t)")
