"""Sizes beyond which a file is refused before it can use up the memory."""

from mcugen.errors import InputError

MIB = 2**20
MAX_FILE_BYTES = 512 * MIB
MAX_TENSOR_BYTES = 256 * MIB
MAX_NODES = 50_000
_HINT = "No microcontroller could hold it: use a smaller model."


def check_file_bytes(name: str, nbytes: int) -> None:
    if nbytes > MAX_FILE_BYTES:
        message = f"{name} takes {nbytes // MIB:,} MiB, and mcugen reads at most {MAX_FILE_BYTES // MIB} MiB."
        raise InputError("model-too-large", message, _HINT)


def check_tensor_bytes(name: str, nbytes: int) -> None:
    if nbytes > MAX_TENSOR_BYTES:
        message = f"Tensor {name!r} takes {nbytes // MIB:,} MiB, and the limit is {MAX_TENSOR_BYTES // MIB} MiB."
        raise InputError("model-too-large", message, _HINT)


def check_node_count(count: int) -> None:
    if count > MAX_NODES:
        raise InputError("model-too-large", f"The model has more than {MAX_NODES:,} nodes.", _HINT)
