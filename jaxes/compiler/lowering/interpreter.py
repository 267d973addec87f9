"""The interpreter that lowers a jaxpr: it evaluates each equation on nodes, by its rule."""

import inspect
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax
import numpy as np
from jax.extend.core import Literal, jaxprs_in_params

from jaxes.compiler.failure import FuseError
from jaxes.compiler.ir import Buffer, Graph, Node, Program, Style, closure
from jaxes.compiler.lowering import half
from jaxes.compiler.lowering.looping import blockwise, largest_block
from jaxes.compiler.lowering.values import (
    LARGEST_ARRAY,
    Stored,
    Value,
    constant,
    elements,
    flatten,
    scalar_type,
)
from jaxes.compiler.simplify import simplify
from jaxes.trees import is_key

_LARGEST_ARGUMENT = 2**31 - 1  # indices are 32 bits wide
# A larger constant is passed to the kernel rather than written into it.
_LARGEST_FOLDED_CONSTANT = 1024
_MOST_NODES_IN_AN_ARRAY = 2**17
# Parameters that no rule needs to read. A rule that meets any other unknown one refuses it, since
# it may change the result.
_IGNORED_PARAMETERS = frozenset(
    name
    for names in (
        # The types of the operands and results already show these.
        "dtype impl index_dtype new_dtype new_sizes out_dtype preferred_element_type shape",
        "weak_type",
        # Where arrays live.
        "context_mesh copy_semantics ctx_mesh devices donated_invars in_layouts",
        "in_shardings layout memory_space out_layouts out_sharding out_shardings sharding srcs",
        "unconstrained_dims",
        # Hints to XLA.
        "accuracy branches_platforms compiler_options_kvs indices_are_sorted inline is_stable",
        "keep_unused name precision prevent_cse unique_indices unroll",
        # What only differentiation and batching use.
        "bwd differentiated ft_out fwd_jaxpr_thunk in_tree jvp_jaxpr_fun num_consts out_tree",
        "out_trees policy rule symbolic_zeros",
    )
    for name in names.split()
)


class Site(NamedTuple):
    """The equation that a rule is lowering."""

    graph: Graph
    inputs: list[Any]  # abstract values
    outputs: list[Any]

    @property
    def shape(self) -> tuple[int, ...]:
        return self.outputs[0].shape

    @property
    def dtype(self) -> np.dtype:
        return scalar_type(self.outputs[0])

    def filled(self, value: Any, aval: Any) -> np.ndarray:
        return np.full(aval.shape, elements(self.graph.const(value, scalar_type(aval))))

    def call(self, closed: Any, args: Sequence[Value]) -> list[Value]:
        return run(self.graph, closed, args)

    def combiner(self, closed: Any) -> Callable[[Sequence[Node], Sequence[Node]], list[Node]]:
        """The function of a jaxpr that takes two lists of scalars and gives one."""
        return lambda a, b: flatten(self.call(closed, [elements(x) for x in (*a, *b)]))

    def trace(self, f: Callable[..., Any], *args: tuple[Value, np.dtype]) -> list[Value]:
        """Lower a JAX function in place of the primitive."""
        shapes = [jax.ShapeDtypeStruct(value.shape, dtype) for value, dtype in args]
        return self.call(jax.make_jaxpr(f)(*shapes), [value for value, _ in args])


# A rule takes a site, the operands and the primitive's parameters, and gives a value or a list.
Rule = Callable[..., Any]
RULES: dict[str, Rule] = {}


def rule(
    *primitives: str, takes_stored: bool = False, reads: str = "", ignores: str = ""
) -> Callable[[Rule], Rule]:
    """A decorator that enters a function in `RULES`.

    The function receives the primitive's parameters that are among its keyword-only arguments or
    in `reads`. Those in `ignores` have no effect on the result. Unless it `takes_stored`, its
    operands arrive as numpy arrays of nodes.
    """

    def enter(f: Rule) -> Rule:
        read = {
            p.name for p in inspect.signature(f).parameters.values() if p.kind is p.KEYWORD_ONLY
        }
        read.update(reads.split())
        known = _IGNORED_PARAMETERS.union(read, ignores.split())

        def checked(site: Site, *args: Value, **params: Any) -> Any:
            if unknown := params.keys() - known:
                raise FuseError(f"its parameter {min(unknown)} is unknown")
            if missing := read - params.keys():
                raise FuseError(f"it lacks the parameter {min(missing)}")
            if not takes_stored:
                if any(math.prod(aval.shape) > _MOST_NODES_IN_AN_ARRAY for aval in site.outputs):
                    raise FuseError(f"an array of shape {site.shape} is too large")
                args = tuple(map(elements, args))
            return f(site, *args, **{name: params[name] for name in read})

        RULES.update(dict.fromkeys(primitives, checked))
        return f

    return enter


def lower(closed: Any, style: Style | None = None) -> tuple[Program, list[Any]]:
    """The program, and the constants that it takes after the jaxpr's own arguments."""
    graph = Graph(simplify, exact_nans=_ranks_nans(closed))
    graph.style = style or Style()
    try:
        values = run(graph, closed, [_typed(graph, _words(graph, x), x) for x in closed.in_avals])
        results = [_buffer(var.aval) for var in closed.outvars]
        program = Program(graph, graph.arguments, results, _outputs(graph, values))
        return program, [x for x, _ in graph.passed.values()]
    finally:
        graph.masks.clear()  # Python cannot collect a cycle that runs through a numpy array
        graph.passed.clear()


def _ranks_nans(jaxpr: Any) -> bool:
    """Whether it uses `top_k`, which puts a NaN first or last according to its sign."""
    inner = closure([jaxpr], lambda j: [x for e in j.eqns for x in jaxprs_in_params(e.params)])
    return any(equation.primitive.name == "top_k" for each in inner for equation in each.eqns)


def _outputs(graph: Graph, values: Sequence[Value]) -> list[list[Node]]:
    """The nodes of each result. A large one, like a trajectory, is an array that a loop fills."""
    outputs: list[list[Node]] = []
    for value in values:
        if not isinstance(value, Stored) or value.offsets.size <= largest_block(graph):
            outputs.append(flatten([value]))
            continue
        array, offsets = value.array, value.offsets.ravel()
        is_whole = array.op == "collected" and np.array_equal(offsets, np.arange(array.attr[0]))
        outputs.append([array if is_whole and [array] not in outputs else blockwise(list, value)])
    return outputs


def _captured(graph: Graph, x: Any, aval: Any) -> Value:
    if not isinstance(x, jax.core.Tracer) and math.prod(aval.shape) <= _LARGEST_FOLDED_CONSTANT:
        return constant(graph, x, aval)
    if id(x) not in graph.passed:
        graph.passed[id(x)] = (x, _words(graph, aval))
    # The typed value is made anew, since the last one may belong to another branch.
    return _typed(graph, graph.passed[id(x)][1], aval)


def _words(graph: Graph, aval: Any) -> Stored:
    """A new argument. A key crosses into a kernel as its two words."""
    raw = jax.ShapeDtypeStruct((*aval.shape, 2), np.uint32) if is_key(aval) else aval
    return Stored.whole(graph.argument(_buffer(raw, _LARGEST_ARGUMENT)), raw.shape)


def _typed(graph: Graph, words: Stored, aval: Any) -> Value:
    if not is_key(aval):
        return words
    return RULES["random_wrap"](Site(graph, [], []), words)


def run(graph: Graph, jaxpr: Any, args: Sequence[Value]) -> list[Value]:
    """Lower a jaxpr's equations, and give the values of its outputs."""
    pairs = zip(jaxpr.constvars, jaxpr.consts, strict=True)
    consts = [_captured(graph, x, var.aval) for var, x in pairs]
    known = dict(zip([*jaxpr.constvars, *jaxpr.invars], [*consts, *args], strict=True))

    def read(atom: Any) -> Value:
        return _captured(graph, atom.val, atom.aval) if isinstance(atom, Literal) else known[atom]

    for equation in _needed(jaxpr):
        site = Site(graph, [v.aval for v in equation.invars], [v.aval for v in equation.outvars])
        try:
            results = _apply(site, equation, [read(atom) for atom in equation.invars])
        except FuseError as error:
            raise error.naming(equation.primitive.name) from None
        known.update(zip(equation.outvars, results, strict=True))
    return [read(atom) for atom in jaxpr.outvars]


def _apply(site: Site, equation: Any, args: list[Value]) -> list[Value]:
    if equation.primitive.name not in RULES:
        raise FuseError("there is no lowering rule for it")
    sizes = [_buffer(aval).size for aval in site.outputs]
    if not any(sizes) and not equation.effects:
        return [np.empty(aval.shape, object) for aval in site.outputs]
    name = equation.primitive.name
    half.check_supported(name, site.inputs + site.outputs)
    results = RULES[name](site, *args, **equation.params)
    results = results if equation.primitive.multiple_results else [results]
    values = [result if isinstance(result, Stored) else elements(result) for result in results]
    return [half.rounded(name, *pair) for pair in zip(values, site.outputs, strict=True)]


def _needed(jaxpr: Any) -> list[Any]:
    used, equations = {v for v in jaxpr.outvars if not isinstance(v, Literal)}, []
    for equation in reversed(jaxpr.eqns):
        if equation.effects or not used.isdisjoint(equation.outvars):
            used.update(v for v in equation.invars if not isinstance(v, Literal))
            equations.append(equation)
    return equations[::-1]


def _buffer(aval: Any, largest: int = LARGEST_ARRAY) -> Buffer:
    size = math.prod(aval.shape)
    if size > largest:
        raise FuseError(f"an array of shape {aval.shape} is too large")
    return Buffer(scalar_type(aval), size)
