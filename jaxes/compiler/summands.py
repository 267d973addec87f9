"""Split a function of one sample into what a kernel computes, and what can wait for the sums.

The gradient of a layer's weights is a product of two small arrays, its inputs and its errors. Such
a product is never formed for one sample: the kernel gives the two factors, and a whole tile's
products are added at once.
"""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import numpy as np
from jax.extend.core import Literal

from jaxes.compiler.lowering.convolution import Convolution, padding_config
from jaxes.compiler.lowering.products import as_matrices

# Applying these to a sum gives the sum of their results.
_LINEAR = frozenset({"add_any", "broadcast_in_dim", "reshape", "rev", "squeeze", "transpose"})


class Factor(NamedTuple):
    """A matrix whose element [i, k] is element `rows[i] + terms[k]` of a kernel's result."""

    result: int
    rows: np.ndarray
    terms: np.ndarray


class Summand(NamedTuple):
    """The product of `left` and the transpose of `right`, or else the column `left` alone."""

    left: Factor
    right: Factor | None = None


class Split:
    """A jaxpr as `head`, which gives the factors of the `summands`, and `tail`."""

    def __init__(self, closed: Any) -> None:
        self._jaxpr = jax.make_jaxpr(lambda *args: _inlined(closed, args))(*closed.in_avals)
        self._makers = {id(var): each for each in self._jaxpr.eqns for var in each.outvars}
        self._results: dict[tuple[int, Any], tuple[Any, Any]] = {}  # a variable, and its padding
        self._summands: dict[int, Summand] = {}
        for atom in self._jaxpr.outvars:
            self._collect(atom)
        self.summands = list(self._summands.values())

    def head(self, *args: Any) -> list[Any]:
        atoms, paddings = zip(*self._results.values(), strict=True)
        values = _inlined(self._jaxpr, args, atoms)
        return [
            jax.lax.pad(x, x.dtype.type(0), padding) if np.any(padding) else x
            for x, padding in zip(map(jax.numpy.asarray, values), paddings, strict=True)
        ]

    def tail(self, sums: Sequence[jax.Array]) -> list[jax.Array]:
        """The jaxpr's outputs, summed over the samples, from the sum of each summand."""
        known = dict(zip(self._summands, sums, strict=True))

        def total(atom: Any) -> Any:
            maker = self._makers.get(id(atom))
            if id(atom) not in known:
                assert maker is not None
                return _bind(maker, [total(x) for x in maker.invars])
            if form := _convolution_in(maker):
                return form.result(known[id(atom)], atom.aval.shape)
            return known[id(atom)].reshape(atom.aval.shape)

        return [total(atom) for atom in self._jaxpr.outvars]

    def _collect(self, atom: Any) -> None:
        maker: Any = self._makers.get(id(atom))
        name = maker and maker.primitive.name
        if name in _LINEAR:
            for operand in maker.invars:
                self._collect(operand)
        elif name == "dot_general" and not maker.params["dimension_numbers"][1][0]:
            sides = zip(maker.invars, maker.params["dimension_numbers"][0], strict=True)
            self._summands[id(atom)] = Summand(
                *(self._factor(x, lambda at, k=k: as_matrices(at, (), k)) for x, k in sides)
            )
        elif form := _convolution_in(maker):
            (image, kernel), axes = maker.invars, form.dimension_numbers[0]
            padding = padding_config(len(axes), form.padding, form.lhs_dilation)
            patches = self._factor(
                image,
                lambda at: form.patches(at.transpose(axes), kernel.aval.shape),
                tuple(padding[place] for place in np.argsort(axes)),
            )
            self._summands[id(atom)] = Summand(patches, self._factor(kernel, form.filters))
        else:
            self._summands[id(atom)] = Summand(self._factor(atom, lambda at: at.reshape(1, -1, 1)))

    def _factor(self, atom: Any, arrange: Any, padding: Any = ()) -> Factor:
        """`arrange` moves an array's elements to the axes [1, row, term]."""
        key, shape = (id(atom), padding if np.any(padding) else ()), atom.aval.shape
        self._results.setdefault(key, (atom, padding))
        if padding:
            shape = jax.eval_shape(lambda x: jax.lax.pad(x, x.sum(), padding), atom.aval).shape
        (places,) = arrange(np.arange(math.prod(shape)).reshape(shape))
        return Factor(list(self._results).index(key), places[:, 0], places[0] - places[0, 0])


def _convolution_in(equation: Any) -> Convolution | None:
    if equation is None or equation.primitive.name != "conv_general_dilated":
        return None
    form = Convolution._make(equation.params[name] for name in Convolution._fields)
    return form if form.groups == 1 else None


def _inlined(jaxpr: Any, args: Sequence[Any], wanted: Sequence[Any] | None = None) -> list[Any]:
    """The values of a jaxpr's outputs, or of `wanted`. Inner calls of `jit` are opened up."""
    known = dict(zip([*jaxpr.constvars, *jaxpr.invars], [*jaxpr.consts, *args], strict=True))

    def read(atoms: Sequence[Any]) -> list[Any]:
        return [atom.val if isinstance(atom, Literal) else known[atom] for atom in atoms]

    for equation in jaxpr.eqns:
        if equation.primitive.name in ("jit", "remat2"):
            results = _inlined(equation.params["jaxpr"], read(equation.invars))
        else:
            results = _bind(equation, read(equation.invars))
        results = results if equation.primitive.multiple_results else [results]
        known.update(zip(equation.outvars, results, strict=True))
    return read(jaxpr.outvars if wanted is None else wanted)


def _bind(equation: Any, operands: list[Any]) -> Any:
    return equation.primitive.bind(*operands, **equation.primitive.get_bind_params(equation.params))
