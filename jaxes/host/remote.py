"""A batch of simulators in the workers, stepped from inside a compiled program."""

import itertools
import logging
import threading
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxes.envs import Transition
from jaxes.errors import JaxesError, check_choice
from jaxes.host.block_program import finite
from jaxes.host.callbacks import on_host
from jaxes.host.env import HostEnv, next_seed
from jaxes.host.fleet import Fleet, History
from jaxes.host.pool import default_workers
from jaxes.host.spaces import blank
from jaxes.rollouts.engine import ENGINES, Engine

log = logging.getLogger(__name__)


def host_engine(env: HostEnv, requested: str, work: str) -> Engine:
    check_choice("engine", requested, ENGINES)
    if requested == "fused":
        raise JaxesError(f"{env.name} is not written in JAX and cannot be fused; leave engine out")
    workers = env.workers or default_workers()
    return Engine("host", f"{work} in {workers} worker process{'es' * (workers > 1)}")


class Remote:
    """Traceable calls to a `Fleet`. Arrays are [slot, ...].

    `start` or `restore` gives a ticket, which is a number that names the fleet.
    Each step spends the ticket and gives the next, which keeps XLA from reordering the calls.
    Under `jax.vmap`, the whole batch shares one larger fleet.
    """

    def __init__(self, env: HostEnv) -> None:
        self._env, self._obs_tree = env, jax.tree.structure(env.observation_space)
        self._fleets: dict[int, Fleet] = {}  # by ticket, the longest unused first
        self._most_fleets = jax.local_device_count() + 1
        self._tickets, self._lock = itertools.count(), threading.Lock()

    def start(self, seeds: jax.Array, after: Any = ()) -> tuple[jax.Array, Any]:
        """New episodes, and their observations. `after` is whatever the actions will depend on."""

        def start(seeds: np.ndarray) -> tuple[int, Any]:
            fleet = self._free_fleet(seeds, is_new=True)
            obs = fleet.reset(np.ones(len(seeds), bool), seeds)
            return self._ticket(fleet), obs

        return self._observed(*self._call(start, self._obs_like(seeds), _mark(after), seeds))

    def restore(self, history: History, obs: Any, after: Any) -> jax.Array:
        """Simulators at the end of `history`, where they should show `obs`."""

        def restore(history: History, expected: Any) -> tuple[int, Any]:
            fleet = self._free_fleet(history.seed, is_new=False)
            if (stale := fleet.differs(history)).any():
                pairs = zip(fleet.restore(stale, history), expected, strict=True)
                if not all(np.array_equal(a[stale], b[stale], equal_nan=True) for a, b in pairs):
                    log.warning(
                        "%s gave other observations when its episodes were replayed, so this run "
                        "is not exact; its episodes depend on more than the seed of their reset",
                        self._env.name,
                    )
            return self._ticket(fleet), ()

        return self._call(restore, (), _mark(after), history, jax.tree.leaves(obs))[0]

    def step(self, ticket: jax.Array, actions: jax.Array) -> tuple[jax.Array, Transition]:
        flag = jax.ShapeDtypeStruct(actions.shape[:1], bool)
        reward = jax.ShapeDtypeStruct(flag.shape, jnp.result_type(float))
        like = (self._obs_like(actions), reward, flag, flag)
        ticket, (obs, *rest) = self._spend(
            lambda *x: tuple(Fleet.step(*x)), like, ticket, finite(actions)
        )
        return ticket, Transition((), self._obs_tree.unflatten(obs), *rest)

    def reset(self, ticket: jax.Array, mask: jax.Array) -> tuple[jax.Array, Any]:
        """New episodes in `mask`. The ticket stays valid: vmap may discard a branch's results."""

        def reset(fleet: Fleet, _: np.ndarray, mask: np.ndarray) -> Any:
            return fleet.reset(mask, next_seed(fleet.history.seed))

        like = self._obs_like(mask)
        return self._observed(*self._spend(reset, like, ticket, mask, keep=True))

    def history(self, ticket: jax.Array, like: History) -> History:
        def copy(fleet: Fleet, *_: Any) -> History:
            return jax.tree.map(np.copy, fleet.history)

        return self._spend(copy, jax.eval_shape(lambda: like), ticket, like.seed)[1]

    def _spend(
        self, f: Callable[..., Any], like: Any, ticket: jax.Array, *arrays: Any, keep: bool = False
    ) -> Any:
        """`f(fleet, live, *arrays)`. Slots that a batched loop has left behind are not live."""

        def spend(tickets: np.ndarray, *arrays: Any) -> tuple[int, Any]:
            newest = int(tickets.max())
            with self._lock:
                fleet = self._fleets.pop(newest, None)
            if fleet is None:
                raise JaxesError(
                    f"several rollouts of {self._env.name} ran at once and met in one simulator; "
                    "batch them with jax.vmap, or run them one after another"
                )
            results = f(fleet, tickets == newest, *arrays)  # a fleet that fails is never used again
            return self._ticket(fleet, newest if keep else None), results

        tickets = jnp.broadcast_to(ticket, len(arrays[0]))
        return self._call(spend, like, ticket, tickets, *arrays)

    def _call(self, f: Callable[..., Any], like: Any, scalar: jax.Array, *arrays: Any) -> Any:
        """`f` sees the axes of any vmaps, which are the shape of `scalar`, as more slots."""

        def flat(scalar: np.ndarray, *arrays: Any) -> Any:
            batch = scalar.shape
            ticket, results = f(
                *jax.tree.map(lambda x: x.reshape(-1, *x.shape[len(batch) + 1 :]), arrays)
            )
            results = jax.tree.map(lambda x: x.reshape(*batch, -1, *x.shape[1:]), results)
            return np.full(batch, ticket), results

        like = (jax.ShapeDtypeStruct((), jnp.int32), like)
        return on_host(flat, like, scalar, *arrays, batched=True)

    def _free_fleet(self, seeds: np.ndarray, is_new: bool) -> Fleet:
        with self._lock:
            for ticket, fleet in self._fleets.items():
                if not is_new and np.array_equal(fleet.history.seed, seeds):
                    return self._fleets.pop(ticket)
            if len(self._fleets) >= self._most_fleets:
                oldest = self._fleets.pop(next(iter(self._fleets)))
                if oldest.size == len(seeds):
                    return oldest
        return Fleet(self._env, len(seeds))

    def _ticket(self, fleet: Fleet, same: int | None = None) -> int:
        with self._lock:
            ticket = next(self._tickets) % 2**31 if same is None else same
            self._fleets[ticket] = fleet
        return ticket

    def _obs_like(self, slots: jax.Array) -> list[jax.ShapeDtypeStruct]:
        return [
            jax.ShapeDtypeStruct((len(slots), *x.shape[1:]), x.dtype)
            for x in blank(self._env.observation_space, 0)
        ]

    def _observed(self, ticket: jax.Array, obs: Any) -> tuple[jax.Array, Any]:
        return ticket, self._obs_tree.unflatten(obs)


def _mark(tree: Any) -> jax.Array:
    """A scalar that every vmap batches which batches any of `tree`."""
    firsts = (jnp.ravel(x)[:1].astype(float).sum() for x in jax.tree.leaves(tree))
    return sum(firsts, jnp.zeros(()))
