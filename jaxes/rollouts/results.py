"""The results of `rollout` and `evaluate`: named tuples with further attributes beside them."""

from typing import Any, NamedTuple

import jax


class _Played(NamedTuple):
    returns: jax.Array  # [member, episode]; NaN where an episode met a value that is not finite
    lengths: jax.Array  # [member, episode]
    last_obs: Any  # [member, episode, ...]


class Rollout(_Played):
    """A population's episodes. It unpacks into the three fields of its base."""

    measured: Any = None  # the sums of `measure`, [member, episode, ...]


class _Scores(NamedTuple):
    return_mean: float
    return_std: float
    returns: Any  # [episode]
    lengths: Any  # [episode]


class Evaluation(_Scores):
    """An agent's scores. It unpacks into the four fields of its base."""

    metrics: Any = None  # the environment's by name, summed over each episode: [episode, ...]
    measured: Any = None  # the sums of `measure`, [episode, ...]


def with_attributes[T](result: T, **attributes: Any) -> T:
    vars(result).update(attributes)
    return result


def _register(kind: Any, *attributes: str) -> None:
    """As a plain named tuple, it would lose its `attributes` on the way out of `jit` or `vmap`."""
    names, count = (*kind._fields, *attributes), len(kind._fields)

    def flatten(result: Any) -> tuple[list[Any], None]:
        return [(jax.tree_util.GetAttrKey(name), getattr(result, name)) for name in names], None

    def unflatten(_: None, parts: Any) -> Any:
        named = dict(zip(attributes, parts[count:], strict=True))
        return with_attributes(kind(*parts[:count]), **named)

    jax.tree_util.register_pytree_with_keys(kind, flatten, unflatten)


_register(Rollout, "measured")
_register(Evaluation, "metrics", "measured")
