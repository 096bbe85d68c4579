"""An ONNX model in onnxruntime, or in `onnx.reference` where that cannot load it."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import onnx

from mcugen.errors import ToolError
from mcugen.frontend.onnx.interface import true_inputs
from mcugen.graph import Array

_ONLY_FATAL_MESSAGES = 4
_WIDELY_READ_IR_VERSION = 10


class Runtime:
    def __init__(self, model: onnx.ModelProto, tensors: Sequence[str] | None = None) -> None:
        """It gives the values of `tensors`, if there are any, in place of the model's outputs. It alters `model`."""
        self._inputs = [value.name for value in true_inputs(model.graph)]
        self._outputs = list(tensors or (value.name for value in model.graph.output))
        _loosen(model, self._outputs)
        try:
            self.name, self._session = "onnxruntime", _onnxruntime_session(model)
        except Exception as refusal:  # Neither runtime's errors share a base class.
            try:
                from onnx.reference import ReferenceEvaluator

                self.name, self._session = "onnx.reference", ReferenceEvaluator(model)
            except Exception:
                raise _failure("Neither onnxruntime nor onnx.reference can load the model", refusal) from None

    def reset(self) -> None:
        """An ONNX model keeps nothing between runs."""

    def run(self, inputs: Sequence[Array]) -> list[Array]:
        feeds = {name: np.asarray(value) for name, value in zip(self._inputs, inputs, strict=True)}
        try:
            with np.errstate(all="ignore"):
                return [np.asarray(value) for value in self._session.run(self._outputs, feeds)]
        except Exception as error:
            raise _failure(f"{self.name} cannot run the model", error) from None


def _loosen(model: onnx.ModelProto, outputs: Sequence[str]) -> None:
    """Drops the declared sizes, which `--input-shape` may have changed."""
    model.ir_version = min(model.ir_version, _WIDELY_READ_IR_VERSION)
    for value in true_inputs(model.graph):
        for dimension in value.type.tensor_type.shape.dim:
            dimension.Clear()
    del model.graph.value_info[:]
    del model.graph.output[:]
    model.graph.output.extend(onnx.ValueInfoProto(name=name) for name in dict.fromkeys(outputs))


def _onnxruntime_session(model: onnx.ModelProto) -> Any:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    # Its fused int8 kernels saturate on x86 without VNNI.
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.add_session_config_entry("session.x64quantprecision", "1")
    options.intra_op_num_threads = 1
    options.log_severity_level = _ONLY_FATAL_MESSAGES
    return onnxruntime.InferenceSession(model.SerializeToString(), options, providers=["CPUExecutionProvider"])


def _failure(what: str, error: Exception) -> ToolError:
    reason = " ".join(str(error).split())[:300].rstrip(".")
    return ToolError("source-runtime", f"{what}: {reason}.", "Check that the model runs in onnxruntime.")
