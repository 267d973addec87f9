"""The policy and the rules of an episode, compiled for the workers."""

import contextlib
from collections.abc import Callable, Iterator
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxes.envs import Transition
from jaxes.host.blocks import MEMBER, OVER, REWARD, SLOT, Program
from jaxes.host.env import HostEnv
from jaxes.host.spaces import blank
from jaxes.rollouts.episode import Player, Playing
from jaxes.trees import choose


@contextlib.contextmanager
def _apart_from_the_caller() -> Iterator[None]:
    """A context outside the caller's trace and mesh, which a worker's program must not use."""
    no_mesh = jax.sharding.AbstractMesh((), ())
    with jax.core.eval_context(), jax.sharding.use_abstract_mesh(no_mesh):
        yield


@_apart_from_the_caller()
def block_program(
    env: HostEnv, player: Player, weights: Any, own: list[bool], slots: int
) -> Program:
    """One step of a block of `slots` simulators.

    `weights` are the shapes of (params, stats) of one member; `own` leaves have a member axis.
    The program loops over the simulators that are still playing. Unlike `jax.vmap`, a loop costs
    nothing for those that have ended, and its bits cannot depend on a block's size or company.
    """
    weight_shapes, weight_tree = jax.tree.flatten(weights)
    obs_tree, playing = jax.tree.structure(env.observation_space), player.shapes()

    def weights_of(member: Any, weights: Any) -> tuple[Any, Any]:
        pairs = zip(weights, own, strict=True)
        return weight_tree.unflatten(_at(x, member) if is_own else x for x, is_own in pairs)

    def step(accounts: Any, weights: Any, table: Any, ids: Any, *observed: Any) -> Any:
        def advance(loop: tuple[Any, ...]) -> tuple[Any, ...]:
            row, accounts, actions, ended = loop
            entry = _at(table, row)
            slot, member = (entry[n].astype(jnp.uint32) for n in (SLOT, MEMBER))
            old_obs, obs = (obs_tree.unflatten(_at(x, slot) for x in xs) for xs in observed)
            before, move = account_tree.unflatten(_at(x, slot) for x in accounts)

            after = Transition((), obs, entry[REWARD], entry[OVER] > 0, jnp.bool_(False))
            recorded = player.record(_seeing(before, old_obs), move, after)
            seed, number = _at(ids, slot)
            begun = player.begin(obs, jax.random.fold_in(jax.random.key(seed), number))
            now = choose(before.ended, _seeing(begun, None), _seeing(recorded, None))
            move = player.act(*weights_of(member, weights), _seeing(now, obs))

            pairs = zip(accounts, jax.tree.leaves((now, move)), strict=True)
            accounts = [_put(x, slot, new) for x, new in pairs]
            action = finite(move.action)
            return row + 1, accounts, _put(actions, row, action), _put(ended, row, now.ended)

        (actions,) = blank(env.action_space, slots)
        start = (jnp.uint32(0), accounts, jnp.asarray(actions), jnp.zeros(slots, bool))
        return jax.lax.while_loop(lambda loop: _at(table, loop[0])[SLOT] >= 0, advance, start)[1:]

    move = jax.eval_shape(lambda w, now: player.act(*weights_of(0, w), now), weight_shapes, playing)
    idle = jax.tree.map(lambda x: np.zeros((slots, *x.shape), x.dtype), (playing, move))
    idle = (_seeing(idle[0], None)._replace(ended=~idle[0].ended), idle[1])
    accounts, account_tree = jax.tree.flatten(idle)
    stacked = [
        jax.ShapeDtypeStruct((slots, *x.shape[1:]) if is_own else x.shape, x.dtype)
        for x, is_own in zip(weight_shapes, own, strict=True)
    ]
    table = jax.ShapeDtypeStruct((slots + 1, 4), jnp.result_type(float))
    ids, obs = jax.ShapeDtypeStruct((slots, 2), np.int32), blank(env.observation_space, slots)
    exported = _exported(step, accounts, stacked, table, ids, obs, obs)
    reported = len(jax.tree.leaves(idle[0].so_far))
    return Program(exported, accounts, reported, table.dtype == np.float64)


@_apart_from_the_caller()
def member_program(make: Any, stats: Any, own: list[bool], slots: int) -> bytes:
    """A program that makes a block's weights from members' numbers, `make` and `stats`."""
    leaves, tree = jax.tree.flatten((make, stats))

    def weights(*arrays: jax.Array) -> list[jax.Array]:
        make, stats = tree.unflatten(arrays[:-1])

        def one(number: jax.Array) -> list[jax.Array]:
            return jax.tree.leaves((make(number[None]), stats))

        # In a loop, a member's bits cannot depend on its place in the block.
        made = zip(jax.lax.map(one, arrays[-1]), one(arrays[-1][0]), own, strict=True)
        return [each[:, 0] if is_own else shared for each, shared, is_own in made]

    shapes = [jax.ShapeDtypeStruct(x.shape, x.dtype) for x in leaves]
    return _exported(weights, *shapes, jax.ShapeDtypeStruct((slots,), np.int32))


def finite(action: jax.Array) -> jax.Array:
    """`action` with 0 for NaN and infinity, which could crash a simulator. Its episode fails."""
    return jnp.nan_to_num(action, posinf=0, neginf=0)


def _seeing(now: Playing, obs: Any) -> Playing:
    """`now` with `obs`. The accounts hold none, or it would be copied on every step."""
    return now._replace(so_far=now.so_far._replace(last_obs=obs))


def _exported(f: Callable[..., Any], *shapes: Any) -> bytes:
    return bytes(jax.export.export(jax.jit(f), platforms=["cpu"])(*shapes).serialize())


def _at(x: jax.Array, index: Any) -> jax.Array:
    return jax.lax.dynamic_index_in_dim(x, index, keepdims=False)


def _put(x: jax.Array, index: jax.Array, value: jax.Array) -> jax.Array:
    return jax.lax.dynamic_update_index_in_dim(x, value.astype(x.dtype), index, 0)
