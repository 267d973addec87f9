"""Rules for primitives that act on each element alone."""

import functools
import math
import operator
from collections.abc import Callable

import numpy as np

from jaxes.compiler.failure import FuseError
from jaxes.compiler.ir import BOOL, F32, Node
from jaxes.compiler.lowering.interpreter import Site, rule
from jaxes.compiler.lowering.looping import LARGEST_UNROLLED, each_in_loop, mapped
from jaxes.compiler.lowering.values import Value, each, rearranged
from jaxes.compiler.maths import error_function, exponential, floats, trigonometric
from jaxes.compiler.maths.error_function import libm

Scalar = Callable[..., Node]


def add(a: Node, b: Node) -> Node:
    return a | b if a.dtype == BOOL else a + b


def multiply(a: Node, b: Node) -> Node:
    return a & b if a.dtype == BOOL else a * b


def minimum(a: Node, b: Node) -> Node:
    return a & b if a.dtype == BOOL else a.apply("min", b)


def maximum(a: Node, b: Node) -> Node:
    return a | b if a.dtype == BOOL else a.apply("max", b)


def convert(x: Node, dtype: np.dtype) -> Node:
    return (
        floats.to_integer(x, dtype) if x.dtype.kind == "f" and dtype.kind in "iu" else x.to(dtype)
    )


def total_order(x: Node) -> Node:
    """An integer that sorts as IEEE's totalOrder sorts the float `x`. Other types are kept."""
    if x.dtype.kind != "f":
        return x
    bits = floats.as_integer(x)
    return (bits < 0).choose(bits ^ np.iinfo(bits.dtype).max, bits)


def _safe_divisor(a: Node, b: Node) -> Node:
    traps = b.eq(0)
    if a.dtype.kind == "i":
        traps |= a.eq(np.iinfo(a.dtype).min) & b.eq(-1)
    return traps.choose(1, b)


def _divide(a: Node, b: Node) -> Node:
    if a.dtype.kind == "f":
        return a / b
    return b.eq(0).choose(~a.like(0), a / _safe_divisor(a, b))


def _remainder(a: Node, b: Node) -> Node:
    if a.dtype.kind == "f":
        return floats.remainder(a, b)
    return b.eq(0).choose(a, a.apply("rem", _safe_divisor(a, b)))


def _shift(op: str, kind: str) -> Scalar:
    """A shift in which a count that is negative, or at least the width, shifts out every bit."""

    def shift(x: Node, count: Node) -> Node:
        size = x.dtype.itemsize
        count, value = count.to(np.dtype(f"u{size}")), x.to(np.dtype(f"{kind}{size}"))
        shifted = value.apply(op, count.apply("min", 8 * size - 1).to(value.dtype))
        return (shifted if kind == "i" else (count < 8 * size).choose(shifted, 0)).to(x.dtype)

    return shift


def _sign(x: Node) -> Node:
    return (x > 0).choose(1, x if x.dtype.kind == "u" else (x < 0).choose(-1, x))


def _whole_power(x: Node, exponent: int) -> Node:
    if exponent < 0:
        return 1 / _whole_power(x, -exponent)
    if exponent < 2:
        return x if exponent else x.like(1)
    half = _whole_power(x, exponent // 2)
    return half * half * x if exponent % 2 else half * half


def _power(x: Node, y: Node) -> Node:
    if y.op == "const" and y.attr in (-1, 0, 1, 2, 3, 4):
        return _whole_power(x, int(y.attr))
    y = y.to(x.dtype)
    return exponential.power(x, y) if x.dtype == F32 else libm("pow", x, y)


def _high_product(a: Node, b: Node) -> Node:
    """The upper half of the full product of two integers."""
    size = a.dtype.itemsize
    if size == 8:
        raise FuseError("it needs 128-bit integers")
    wide = np.dtype(f"{a.dtype.kind}{2 * size}")
    return ((a.to(wide) * b.to(wide)) >> 8 * size).to(a.dtype)


def _next_after(x: Node, towards: Node) -> Node:
    bits, target = floats.as_integer(x), floats.as_integer(towards)
    outward = ((bits ^ target) >= 0) & (floats.as_integer(abs(towards)) > floats.as_integer(abs(x)))
    moved = outward.choose(bits + 1, bits - 1).bits(x.dtype)
    least = x.like(np.finfo(x.dtype).smallest_subnormal).apply("copysign", towards)
    moved = floats.as_integer(abs(x)).eq(0).choose(least, moved)
    return (x.ne(x) | towards.ne(towards)).choose(np.nan, x.eq(towards).choose(towards, moved))


def select(which: Node, *cases: Node) -> Node:
    if which.dtype == BOOL:
        return which.choose(cases[-1], cases[0])
    chosen = cases[0]
    for number, case in enumerate(cases[1:], 1):
        chosen = (which >= number).choose(case, chosen)
    return chosen


_SIMPLE: dict[str, Scalar] = {
    "abs": abs,
    "add": add,
    "add_any": add,
    "and": operator.and_,
    "ceil": lambda x: x.apply("ceil"),
    "clamp": lambda low, x, high: minimum(maximum(x, low), high),
    "clz": lambda x: x.apply("clz"),
    "div": _divide,
    "eq": Node.eq,
    "eq_to": lambda a, b: total_order(a).eq(total_order(b)),
    "floor": lambda x: x.apply("floor"),
    "ge": operator.ge,
    "gt": operator.gt,
    "is_finite": floats.is_finite,
    "le": operator.le,
    "le_to": lambda a, b: total_order(a) <= total_order(b),
    "lt": operator.lt,
    "lt_to": lambda a, b: total_order(a) < total_order(b),
    "max": maximum,
    "min": minimum,
    "mulhi": _high_product,
    "ne": Node.ne,
    "neg": operator.neg,
    "nextafter": _next_after,
    "not": operator.invert,
    "one_minus_square": lambda x: (1 + x) * (1 - x),
    "or": operator.or_,
    "population_count": lambda x: x.apply("popcount"),
    "pow": lambda x, y: _with_xla_nan("pow", _power, x, y),
    "rem": lambda a, b: _with_xla_nan("rem", _remainder, a, b),
    "rsqrt": lambda x: 1 / x.apply("sqrt"),
    "select_n": select,
    "shift_left": _shift("shl", "u"),
    "shift_right_arithmetic": _shift("shr", "i"),
    "shift_right_logical": _shift("shr", "u"),
    "sign": _sign,
    "sqrt": lambda x: x.apply("sqrt"),
    "square": lambda x: x * x,
    "sub": operator.sub,
    "xor": operator.xor,
}

# float32 versions. float64 goes to the C function of the same name.
_TRANSCENDENTAL: dict[str, Scalar] = {
    "acos": trigonometric.acos,
    "acosh": exponential.acosh,
    "asin": trigonometric.asin,
    "asinh": exponential.asinh,
    "atan": trigonometric.atan,
    "atan2": trigonometric.atan2,
    "atanh": exponential.atanh,
    "cbrt": exponential.cbrt,
    "cos": trigonometric.cos,
    "cosh": exponential.cosh,
    "erf": error_function.erf,
    "erf_inv": error_function.erf_inv,
    "erfc": error_function.erfc,
    "exp": exponential.exp,
    "exp2": exponential.exp2,
    "expm1": exponential.expm1,
    "log": exponential.log,
    "log1p": exponential.log1p,
    "log2": lambda x: exponential.log(x) * math.log2(math.e),
    "logistic": exponential.logistic,
    "sin": trigonometric.sin,
    "sinh": exponential.sinh,
    "tan": trigonometric.tan,
    "tanh": exponential.tanh,
}
_NOT_IN_LIBM: dict[str, Scalar] = {
    "erf_inv": error_function.erf_inv64,
    "logistic": lambda x: 1 / (1 + libm("exp", -x)),
}


def _with_xla_nan(name: str, f: Scalar, *args: Node) -> Node:
    """`f(*args)`. In a program that can tell, a NaN gets the sign that XLA's function gives it."""
    result = f(*args)
    if not result.graph.exact_nans or result.dtype.kind != "f":
        return result
    is_nan = result.ne(result)
    infinity = is_nan.choose(np.inf, result)
    own = infinity - infinity  # the processor's own NaN, which is negative on x86
    nan = result.like(np.nan) if name in ("atanh", "erf_inv") else own
    passes_nan_on = name not in ("acosh", "atanh", "log", "log1p", "log2")
    for x in reversed(args):
        if x.dtype == result.dtype:
            nan = x.ne(x).choose(x if passes_nan_on else own, nan)
    return is_nan.choose(nan, result)


def _enter_simple(name: str, f: Scalar) -> None:
    rule(name, takes_stored=True)(lambda site, *args: mapped(f, *args))


def _enter_transcendental(name: str, single: Scalar) -> None:
    double = _NOT_IN_LIBM.get(name, lambda *args: libm(name, *args))

    @rule(name, takes_stored=True)
    def _(site: Site, *args: Value) -> Value:
        f = functools.partial(_with_xla_nan, name, single if site.dtype == F32 else double)
        if site.graph.style.prefers_loops or math.prod(site.shape) > LARGEST_UNROLLED:
            # It is worked out at once, or each loop that needs it would repeat it.
            return rearranged(mapped(f, *args), np.asarray)
        return each_in_loop(lambda *nodes: [f(*nodes)], 1, *args)[0]


for _name, _scalar in _SIMPLE.items():
    _enter_simple(_name, _scalar)
for _name, _scalar in _TRANSCENDENTAL.items():
    _enter_transcendental(_name, _scalar)


@rule("mul", takes_stored=True)
def _mul(site: Site, a: Value, b: Value) -> Value:
    for factor, other in ((a, b), (b, a)):
        if id(factor) in site.graph.masks and factor.shape == site.shape:
            _, flags = site.graph.masks[id(factor)]
            return mapped(lambda flag, x: _masked(flag, convert(x, site.dtype)), flags, other)
    return mapped(lambda x, y: multiply(convert(x, site.dtype), convert(y, site.dtype)), a, b)


def _masked(flag: Node, x: Node) -> Node:
    """XLA computes `flag * x` as `where(flag, x, 0)`, so a false flag hides a NaN."""
    return flag.to(x.dtype) * x if flag.op == "const" else flag.choose(x, 0)


@rule("integer_pow", takes_stored=True)
def _integer_pow(site: Site, x: Value, *, y: int) -> Value:
    return mapped(lambda node: _whole_power(node, y), x)


@rule("round")
def _round(site: Site, x: Value, *, rounding_method: int) -> Value:
    return each((lambda node: node.apply("rint")) if rounding_method else floats.round_half_away, x)


@rule("convert_element_type", takes_stored=True)
def _convert_element_type(site: Site, x: Value) -> Value:
    if site.inputs[0].dtype == site.outputs[0].dtype:
        return x
    converted = mapped(lambda node: convert(node, site.dtype), x)
    if site.inputs[0].dtype == BOOL and site.dtype.kind == "f":
        site.graph.masks[id(converted)] = (converted, x)
    return converted


@rule("bitcast_convert_type")
def _bitcast_convert_type(site: Site, x: Value) -> Value:
    """A wider type is split along a last axis, or joined from one, with its lowest bits first."""
    source, target = (np.dtype(f"u{t.itemsize}") for t in (site.inputs[0].dtype, site.dtype))
    words = each(lambda node: node.bits(source), x)
    if target.itemsize < source.itemsize:
        shifts = 8 * target.itemsize * np.arange(site.shape[-1])
        words = each(lambda word, shift: (word >> shift).to(target), words[..., None], shifts)
    elif target.itemsize > source.itemsize:
        shifts = 8 * source.itemsize * np.arange(x.shape[-1])
        words = each(lambda word, shift: word.to(target) << shift, words, shifts).sum(axis=-1)
    return each(lambda node: node.bits(site.dtype), words)
