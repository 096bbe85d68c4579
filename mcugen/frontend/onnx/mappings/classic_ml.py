"""scikit-learn's linear models, scalers and tree ensembles."""

import numpy as np

from mcugen.frontend.onnx.builder import Operand, UnsupportedError, count_of
from mcugen.frontend.onnx.call import Call, Mapper, Result
from mcugen.frontend.onnx.mappings.elementwise import cast_to
from mcugen.frontend.onnx.mappings.normalization import divided_by_norm
from mcugen.graph import Array
from mcugen.graph.forest import Forest

_LAST_AXIS = np.array([-1])
_TREE_FIELDS = ("treeids", "nodeids", "featureids", "modes", "values", "truenodeids", "falsenodeids")
_LEAF_FIELDS = ("treeids", "nodeids", "ids", "weights")


def _floats(call: Call, name: str, default: float | None = None) -> Array:
    values = call.attributes.get(name, call.attributes.get(f"{name}_as_tensor", [] if default is None else [default]))
    return np.array(values, np.float32)


def _rows(call: Call) -> Operand:
    x = cast_to(call, call.x, "float32")
    return call.builder.reshape(x, (count_of(x) // x.shape[-1], x.shape[-1]))


def _transformed(call: Call, scores: Operand) -> Operand:
    transform = call.attributes["post_transform"]
    if transform not in ("NONE", "LOGISTIC", "SOFTMAX"):
        raise UnsupportedError(f"with post_transform {transform}")
    return scores if transform == "NONE" else call.op("Sigmoid" if transform == "LOGISTIC" else "Softmax", scores)


def _linear(call: Call) -> Operand:
    x = _rows(call)
    matrix = _floats(call, "coefficients").reshape(-1, x.shape[1]).T
    return call.op("Add", call.op("MatMul", x, matrix), _floats(call, "intercepts", 0))


def _best_label(call: Call, scores: Operand, labels: list[int]) -> Operand:
    if len(labels) != scores.shape[1]:
        raise ValueError("it has not one label for each score")
    best = call.op("ArgMax", scores, axis=1, keepdims=0)
    return best if labels == list(range(len(labels))) else call.op("Gather", np.array(labels), best)


def _linear_classifier(call: Call) -> Result:
    scores = _linear(call)
    if scores.shape[1] == 1:
        if call.attributes["post_transform"] != "NONE":
            raise UnsupportedError("with one row of coefficients and a post_transform")
        scores = call.op("Mul", scores, np.array([-1, 1], np.float32))
    return _best_label(call, scores, call.attributes["classlabels_ints"]), _transformed(call, scores)


def _normalizer(call: Call) -> Result:
    reduction = {"MAX": "ReduceMax", "L1": "ReduceL1", "L2": "ReduceL2"}[call.attributes["norm"]]
    return divided_by_norm(call, call.op(reduction, call.x, _LAST_AXIS)) if call.is_float else None


def _scaler(call: Call) -> Result:
    centred = call.op("Sub", cast_to(call, call.x, "float32"), _floats(call, "offset", 0))
    return call.op("Mul", centred, _floats(call, "scale", 1))


def _imputer(call: Call) -> Result:
    if not call.is_float:
        return None
    missing = call.attributes["replaced_value_float"]
    is_missing = call.op("IsNaN", call.x) if np.isnan(missing) else call.op("Equal", call.x, missing)
    return call.op("Where", is_missing, _floats(call, "imputed_value_floats"), call.x)


def _binarizer(call: Call) -> Result:
    return cast_to(call, call.op("Greater", call.x, call.attributes["threshold"]), "float32") if call.is_float else None


def _array_feature_extractor(call: Call) -> Result:
    builder, (x, indices) = call.builder, call.operands()
    x = builder.reshape(x, (1, *x.shape)) if len(x.shape) == 1 else x
    return call.op("Gather", x, builder.reshape(indices, (count_of(indices),)), axis=-1)


def _svm_regressor(call: Call) -> Result:
    """scikit-learn's LinearSVR, and its SVR with a linear or a radial kernel."""
    x, coefficients, kernel = _rows(call), _floats(call, "coefficients")[:, None], call.attributes["kernel_type"]
    if call.attributes["one_class"] or kernel not in ("LINEAR", "RBF"):
        raise UnsupportedError("for one class, or with a kernel other than LINEAR and RBF")
    if call.attributes["n_supports"]:
        vectors = _floats(call, "support_vectors").reshape(-1, x.shape[1])
        if kernel == "LINEAR":
            coefficients = vectors.T @ coefficients
        else:
            differences = call.op("Sub", call.builder.reshape(x, (x.shape[0], 1, x.shape[1])), vectors)
            distances = call.op("ReduceSumSquare", differences, _LAST_AXIS, keepdims=0)
            x = call.op("Exp", call.op("Mul", distances, -call.attributes["kernel_params"][0]))
    return _transformed(call, call.op("Add", call.op("MatMul", x, coefficients), _floats(call, "rho")))


def _tree_sums(call: Call, leaves: str, columns: list[int], width: int) -> Operand:
    """The plainest TreeEnsembleRegressor, which is the one that the backend lowers."""
    attributes = call.attributes | {
        name: _floats(call, name).tolist() for name in ("nodes_values", f"{leaves}_weights")
    }
    trees = {f"nodes_{name}": attributes[f"nodes_{name}"] for name in _TREE_FIELDS}
    trees |= {f"target_{name}": attributes[f"{leaves}_{name}"] for name in _LEAF_FIELDS} | {"target_ids": columns}
    if any(tracks := attributes.get("nodes_missing_value_tracks_true", ())):
        trees["nodes_missing_value_tracks_true"] = tracks
    return call.op("TreeEnsembleRegressor", _rows(call), domain="ai.onnx.ml", n_targets=width, **trees)


def _tree_regressor(call: Call) -> Result:
    attributes = call.attributes
    stated = {attribute.name for attribute in call.node.attribute}
    if stated.isdisjoint({"aggregate_function", "base_values", "base_values_as_tensor", "post_transform"}) and (
        call.is_float and len(call.x.shape) == 2 and {"nodes_values", "target_weights"} <= stated
    ):
        Forest.of(attributes, call.x.shape[1])  # Refuses a damaged one now.
        return None
    if attributes["aggregate_function"] not in ("SUM", "AVERAGE"):
        raise UnsupportedError(f"with aggregate_function {attributes['aggregate_function']}")
    scores = _tree_sums(call, "target", attributes["target_ids"], attributes["n_targets"])
    if attributes["aggregate_function"] == "AVERAGE":
        scores = call.op("Div", scores, len(set(attributes["nodes_treeids"])))
    return _transformed(call, _with_base(call, scores, _floats(call, "base_values")))


def _with_base(call: Call, scores: Operand, base: Array) -> Operand:
    return call.op("Add", scores, base) if base.any() else scores


def _tree_classifier(call: Call) -> Result:
    attributes, base = call.attributes, _floats(call, "base_values")
    labels, columns = attributes["classlabels_int64s"], attributes["class_ids"]
    if len(labels) != 2 or len(set(columns)) != 1:
        scores = _with_base(call, _tree_sums(call, "class", columns, len(labels)), base)
        return _best_label(call, scores, labels), _transformed(call, scores)
    # Of two classes only the second is scored: by its probability, or by a margin if some leaves are negative.
    score = _with_base(call, _tree_sums(call, "class", [0] * len(columns), 1), base[-1:])
    is_probability = (_floats(call, "class_weights") >= 0).all()
    scores = call.op("Concat", call.op("Sub", int(is_probability), score), score, axis=1)
    if is_probability and attributes["post_transform"] == "LOGISTIC":
        return _best_label(call, scores, labels), call.op(
            "Sigmoid", call.op("Mul", score, np.array([-1, 1], np.float32))
        )
    return _best_label(call, scores, labels), _transformed(call, scores)


MAPPINGS: dict[str, Mapper] = {
    "ai.onnx.ml.ArrayFeatureExtractor": _array_feature_extractor,
    "ai.onnx.ml.Binarizer": _binarizer,
    "ai.onnx.ml.Imputer": _imputer,
    "ai.onnx.ml.LinearClassifier": _linear_classifier,
    "ai.onnx.ml.LinearRegressor": lambda call: _transformed(call, _linear(call)),
    "ai.onnx.ml.Normalizer": _normalizer,
    "ai.onnx.ml.SVMRegressor": _svm_regressor,
    "ai.onnx.ml.Scaler": _scaler,
    "ai.onnx.ml.TreeEnsembleClassifier": _tree_classifier,
    "ai.onnx.ml.TreeEnsembleRegressor": _tree_regressor,
}
