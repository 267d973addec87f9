"""The policy and an episode's accounts, compiled for the workers."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxes.host import HostEnv
from jaxes.host.blocks import MEMBER, OVER, REWARD, SLOT, Program
from jaxes.host.spaces import blank
from jaxes.policies import Policy
from jaxes.rollouts.episode import Episode, act, settle


def block_program(
    env: HostEnv, policy: Policy, weights: Any, own: list[bool], start: Episode, slots: int
) -> Program:
    """`weights` are the shapes of (params, stats) of one member; `own` leaves have a member axis.

    The program loops over the simulators that are still playing. Unlike `jax.vmap`, a loop costs
    nothing for those that have ended, and its bits cannot depend on a block's size or company.
    """
    weight_shapes, weight_tree = jax.tree.flatten(weights)
    first, account_tree = jax.tree.flatten(start._replace(last_obs=None))
    obs_tree = jax.tree.structure(env.observation_space)

    def step(accounts: Any, weights: Any, news: jax.Array, obs: Any) -> tuple[Any, ...]:
        def advance(now: tuple[Any, ...]) -> tuple[Any, ...]:
            row, accounts, actions, ended = now
            slot, member = (_at(news, row)[n].astype(jnp.uint32) for n in (SLOT, MEMBER))
            params, stats = weight_tree.unflatten(
                _at(x, member) if is_own else x for x, is_own in zip(weights, own, strict=True)
            )
            settled, over = settle(
                env,
                account_tree.unflatten(_at(x, slot) for x in accounts),
                obs_tree.unflatten(_at(x, row) for x in obs),
                _at(news, row)[REWARD],
                _at(news, row)[OVER] > 0,
            )
            action, acted = act(policy, params, stats, settled)
            pairs = (jax.tree.leaves(e._replace(last_obs=None)) for e in (settled, acted))
            accounts = [
                _put(x, slot, jnp.where(over, old, new))
                for x, old, new in zip(accounts, *pairs, strict=True)
            ]
            # The episode has failed by now, and NaN could crash the simulator.
            action = jnp.nan_to_num(action, posinf=0, neginf=0)
            return row + 1, accounts, _put(actions, row, action), _put(ended, row, over)

        (actions,) = blank(env.action_space, slots)
        begun = (jnp.uint32(0), accounts, jnp.asarray(actions), jnp.zeros(slots, bool))
        return jax.lax.while_loop(lambda now: _at(news, now[0])[SLOT] >= 0, advance, begun)[1:]

    accounts = [np.repeat(np.asarray(x)[None], slots, axis=0) for x in first]
    stacked = [
        jax.ShapeDtypeStruct((slots, *x.shape[1:]) if is_own else x.shape, x.dtype)
        for x, is_own in zip(weight_shapes, own, strict=True)
    ]
    news = jax.ShapeDtypeStruct((slots + 1, 4), jnp.result_type(float))
    exported = _exported(step, accounts, stacked, news, blank(env.observation_space, slots))
    return Program(exported, accounts, news.dtype == np.float64)


def member_program(
    policy: Policy, make: Callable[..., Any], given: Any, own: list[bool], slots: int
) -> bytes:
    """From the leaves of `given`, which is (source, stats), and rows to a block's weights."""
    leaves, tree = jax.tree.flatten(given)

    def weights(*arrays: jax.Array) -> list[jax.Array]:
        source, stats = tree.unflatten(arrays[:-1])

        def one(row: jax.Array) -> list[jax.Array]:
            return jax.tree.leaves((policy.members(make(source, row[None])), stats))

        # In a loop, a member's bits cannot depend on its place in the block.
        made = zip(jax.lax.map(one, arrays[-1]), one(arrays[-1][0]), own, strict=True)
        return [each[:, 0] if is_own else shared for each, shared, is_own in made]

    shapes = [jax.ShapeDtypeStruct(x.shape, x.dtype) for x in leaves]
    return _exported(weights, *shapes, jax.ShapeDtypeStruct((slots,), np.int32))


def _exported(f: Callable[..., Any], *shapes: Any) -> bytes:
    return bytes(jax.export.export(jax.jit(f), platforms=["cpu"])(*shapes).serialize())


def _at(x: jax.Array, index: jax.Array) -> jax.Array:
    return jax.lax.dynamic_index_in_dim(x, index, keepdims=False)


def _put(x: jax.Array, index: jax.Array, value: jax.Array) -> jax.Array:
    return jax.lax.dynamic_update_index_in_dim(x, value.astype(x.dtype), index, 0)
