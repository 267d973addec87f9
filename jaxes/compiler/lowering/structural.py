"""Rules for primitives that only move elements. They cost nothing at run time."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from jaxes.compiler.lowering.interpreter import Site, rule
from jaxes.compiler.lowering.values import Value, constant, rearranged, sliced


def _moves(primitive: str) -> Callable[[Callable[..., Any]], None]:
    """Enter a numpy function of one operand, the output's shape and the parameters."""

    def enter(move: Callable[..., Any]) -> None:
        @rule(primitive, takes_stored=True)
        @functools.wraps(move)  # its signature names the parameters
        def _(site: Site, x: Value, **params: Any) -> Value:
            return rearranged(x, lambda array: move(array, site.shape, **params))

    return enter


@_moves("broadcast_in_dim")
def _broadcast(x: np.ndarray, out: Any, *, broadcast_dimensions: Any) -> Any:
    sizes = dict(zip(broadcast_dimensions, x.shape, strict=True))
    x = x.transpose(np.argsort(broadcast_dimensions))
    return np.broadcast_to(x.reshape([sizes.get(axis, 1) for axis in range(len(out))]), out)


@_moves("reshape")
def _reshape(x: np.ndarray, out: Any, *, dimensions: Any) -> Any:
    return (x if dimensions is None else x.transpose(dimensions)).reshape(out)


@_moves("squeeze")
def _squeeze(x: np.ndarray, out: Any, *, dimensions: Any) -> Any:
    return x.squeeze(dimensions)


@_moves("transpose")
def _transpose(x: np.ndarray, out: Any, *, permutation: Any) -> Any:
    return x.transpose(permutation)


@_moves("rev")
def _rev(x: np.ndarray, out: Any, *, dimensions: Any) -> Any:
    return np.flip(x, dimensions)


@_moves("tile")
def _tile(x: np.ndarray, out: Any, *, reps: Any) -> Any:
    return np.tile(x, reps)


@rule("slice", takes_stored=True)
def _slice(site: Site, x: Value, *, start_indices: Any, limit_indices: Any, strides: Any) -> Value:
    return sliced(x, tuple(map(slice, start_indices, limit_indices, strides or [1] * len(x.shape))))


@rule("split", takes_stored=True)
def _split(site: Site, x: Value, *, sizes: Any, axis: int) -> list[Value]:
    parts = np.split(np.arange(x.shape[axis]), np.cumsum(sizes)[:-1])
    return [_take(x, part, axis) for part in parts]


@rule("unstack", takes_stored=True)
def _unstack(site: Site, x: Value, *, axis: int) -> list[Value]:
    return [_take(x, position, axis) for position in range(x.shape[axis])]


def _take(x: Value, positions: Any, axis: int) -> Value:
    return rearranged(x, lambda array: array.take(positions, axis))


@rule("concatenate")
def _concatenate(site: Site, *parts: np.ndarray, dimension: int) -> Value:
    return np.concatenate(parts, dimension)


@rule("stack")
def _stack(site: Site, *parts: np.ndarray, axis: int) -> Value:
    return np.stack(parts, axis)


@rule("pad")
def _pad(site: Site, x: np.ndarray, fill: np.ndarray, *, padding_config: Any) -> Value:
    return pad(x, fill, padding_config)


def pad(x: np.ndarray, fill: np.ndarray, padding_config: Any) -> np.ndarray:
    """`lax.pad`: each axis has a margin before and after, perhaps negative, and a gap between."""
    shape = [
        low + high + size + gap * max(size - 1, 0)
        for size, (low, high, gap) in zip(x.shape, padding_config, strict=True)
    ]
    padded = np.full(shape, fill)
    for source in np.ndindex(x.shape):
        target = [
            low + i * (gap + 1) for i, (low, _, gap) in zip(source, padding_config, strict=True)
        ]
        if all(0 <= i < size for i, size in zip(target, shape, strict=True)):
            padded[tuple(target)] = x[source]
    return padded


@rule("iota")
def _iota(site: Site, *, dimension: int) -> Value:
    return constant(site.graph, np.indices(site.shape)[dimension], site.outputs[0])


@rule("empty", "empty2")
def _empty(site: Site) -> Value:
    return site.filled(0, site.outputs[0])


@rule("copy", "name", "sharding_constraint", "stop_gradient", takes_stored=True)
@rule("pvary", takes_stored=True, ignores="axes")
def _same(site: Site, x: Value) -> Value:
    return x


@rule("device_put", "optimization_barrier", takes_stored=True)
def _all_same(site: Site, *values: Value) -> list[Value]:
    return list(values)
