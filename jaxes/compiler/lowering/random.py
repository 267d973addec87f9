"""Rules for threefry keys. JAX's own code derives the counters, so the bits are JAX's."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from jax.extend.random import threefry_prng_impl as threefry

from jaxes.compiler.ir import U32, U64, Node
from jaxes.compiler.lowering.interpreter import Site, rule
from jaxes.compiler.lowering.looping import each_in_loop
from jaxes.compiler.lowering.values import Value, constant, each, elements
from jaxes.compiler.maths.threefry import threefry2x32


@rule("threefry2x32")
def _threefry2x32(site: Site, *words: Value) -> list[Value]:
    return each_in_loop(threefry2x32, 2, *words)


@rule("iota_2x32_shape")
def _iota_2x32(site: Site, *, shape: Any) -> list[Value]:
    low = constant(site.graph, np.arange(math.prod(shape)).reshape(shape), site.outputs[1])
    return [site.filled(0, site.outputs[0]), low]


@rule("random_wrap")
def _wrap(site: Site, words: np.ndarray) -> np.ndarray:
    return each(lambda *pair: site.graph.op("pack", U64, pair), words[..., 0], words[..., 1])


@rule("random_unwrap")
def _unwrap(site: Site, keys: np.ndarray) -> np.ndarray:
    def halves(key: Node) -> tuple[Node, ...]:
        return tuple(site.graph.op(half, U32, (key,)) for half in ("high", "low"))

    return np.stack(each(halves, keys, outputs=2), axis=-1)


def _for_each(
    site: Site, f: Callable[..., Any], batch: tuple[int, ...], *args: tuple[np.ndarray, np.dtype]
) -> np.ndarray:
    """Lower `f`, a function of one key, at every position of `batch`."""
    parts = [
        elements(site.trace(f, *((x[(*position, ...)], dtype) for x, dtype in args))[0])
        for position in np.ndindex(batch)
    ]
    return np.stack(parts).reshape(batch + parts[0].shape)


@rule("random_seed")
def _seed(site: Site, seeds: np.ndarray) -> Value:
    return _wrap(site, _for_each(site, threefry.seed, seeds.shape, (seeds, site.inputs[0].dtype)))


@rule("random_split")
def _split(site: Site, keys: np.ndarray, *, shape: Any) -> Value:
    words = (_unwrap(site, keys), U32)
    return _wrap(site, _for_each(site, lambda key: threefry.split(key, shape), keys.shape, words))


@rule("random_fold_in")
def _fold_in(site: Site, keys: np.ndarray, data: np.ndarray) -> Value:
    keys, data = np.broadcast_arrays(keys, data)
    args = (_unwrap(site, keys), U32), (data, site.inputs[1].dtype)
    return _wrap(site, _for_each(site, threefry.fold_in, keys.shape, *args))


@rule("random_bits")
def _bits(site: Site, keys: np.ndarray, *, bit_width: int, shape: Any) -> Value:
    words = (_unwrap(site, keys), U32)
    return _for_each(
        site, lambda key: threefry.random_bits(key, bit_width, shape), keys.shape, words
    )


@rule("random_clone")
def _clone(site: Site, keys: np.ndarray) -> Value:
    return keys
