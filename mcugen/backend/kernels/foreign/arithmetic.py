"""Elementwise operators. Integers wrap around and a division by zero gives zero, where Relax's C would be undefined."""

from collections.abc import Callable

from tvm import tirx

from mcugen.backend.kernels.foreign.region import Lowering, Region
from mcugen.backend.tir.expressions import Expr, all_of, call, cast, equal, literal, quotient, remainder, select
from mcugen.graph import DType

_FLOAT, _WIDE = DType.FLOAT32, DType.INT64
_Function = Callable[..., Expr]


def _wrapping(combine: _Function) -> _Function:
    return lambda _, *operands: tirx.Cast("int64", combine(*(tirx.Cast("uint64", cast(x, _WIDE)) for x in operands)))


def _negated(x: Expr) -> Expr:
    return _wrapping(lambda value: tirx.const(0, "uint64") - value)(None, x)


def _divide(_: Region, a: Expr, b: Expr) -> Expr:
    if isinstance(b, tirx.IntImm) and b.value > 0:
        return quotient(a, b)
    return call(_WIDE, "divide_i64", cast(a, _WIDE), cast(b, _WIDE))


def _modulo(region: Region, a: Expr, b: Expr) -> Expr:
    dtype = _FLOAT if region.outputs[0].dtype == _FLOAT else _WIDE
    a, b, zero = cast(a, dtype), region.b.let("divisor", cast(b, dtype)), literal(0, dtype)
    if dtype == _FLOAT:
        rest = region.b.let("rest", call(dtype, "fmodf", a, b))
    else:
        is_idle = tirx.Or(equal(b, zero), equal(b, literal(-1, dtype)))
        rest = region.b.let("rest", remainder(a, select(is_idle, literal(1, dtype), b)))
    if region.attributes["fmod"]:
        return rest
    has_other_sign = tirx.Or(all_of([rest < zero, b > zero]), all_of([rest > zero, b < zero]))
    return select(has_other_sign, rest + b, rest)


def _shift(region: Region, a: Expr, b: Expr) -> Expr:
    name = "shift_left_i64" if region.attributes["direction"] == "LEFT" else "shift_right_i64"
    return call(_WIDE, name, cast(a, _WIDE), cast(b, _WIDE))


def _power(region: Region, a: Expr, b: Expr) -> Expr:
    if _FLOAT in (x.dtype for x in region.inputs):
        return call(_FLOAT, "powf", cast(a, _FLOAT), cast(b, _FLOAT))
    return call(_WIDE, "power_i64", cast(a, _WIDE), cast(b, _WIDE))


def _is_infinite(region: Region, x: Expr) -> Expr:
    signs = [sign for sign, name in ((1, "detect_positive"), (-1, "detect_negative")) if region.attributes[name]]
    tests = [equal(x, sign * float("inf")) for sign in signs]
    return tirx.any(*tests) if tests else False


def _cast(region: Region, x: Expr) -> Expr:
    source, target = region.inputs[0].dtype, region.outputs[0].dtype
    if target == DType.BOOL:
        return tirx.NE(x, literal(0, source))
    if source != _FLOAT or target == _FLOAT:
        return x
    whole = _WIDE if target == _WIDE else DType.INT32
    fits = call(_FLOAT, "fabsf", x) < -float(whole.limits[0])
    return select(fits, cast(x, whole), literal(whole.limits[0], whole))


def _libm(name: str) -> _Function:
    return lambda _, x: call(_FLOAT, name, x)


def _softplus(_: Region, x: Expr) -> Expr:
    return select(x > 0.0, x, 0.0) + call(_FLOAT, "log1pf", call(_FLOAT, "expf", call(_FLOAT, "fabsf", x) * -1.0))


_INTEGER: dict[str, _Function] = {
    "Abs": lambda _, x: select(cast(x, _WIDE) < 0, _negated(x), cast(x, _WIDE)),
    "Add": _wrapping(lambda a, b: a + b),
    "BitShift": _shift,
    "Div": _divide,
    "Mul": _wrapping(lambda a, b: a * b),
    "Neg": lambda _, x: _negated(x),
    "Sub": _wrapping(lambda a, b: a - b),
}
_ANY: dict[str, _Function] = {
    **{name: _libm(f"{name.lower()}f") for name in ("Acosh", "Asinh", "Atanh", "Expm1", "Log1p")},
    "Cast": _cast,
    "IsInf": _is_infinite,
    "Mod": _modulo,
    "Pow": _power,
    "Softplus": _softplus,
}


def lowering(region: Region) -> Lowering | None:
    function = (_ANY if region.outputs[0].dtype == _FLOAT else _ANY | _INTEGER).get(region.op_type)
    return (lambda region: _map(region, function)) if function else None


def _map(region: Region, function: _Function) -> None:
    (y,) = region.outputs
    with region.each(y.shape) as at:
        y[at] = function(region, *(region.b.let("value", x[at]) for x in region.inputs))
