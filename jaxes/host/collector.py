"""The `Collector` of a host environment."""

import functools
from typing import Any

import jax
import jax.numpy as jnp

from jaxes.host.callbacks import seeds_of
from jaxes.host.env import HostEnv
from jaxes.host.fleet import History
from jaxes.host.remote import Remote, host_engine
from jaxes.host.spaces import blank
from jaxes.rollouts import memory
from jaxes.rollouts.stream import Actor, Advanced, Steps, Stream, account_step, draw, unroll
from jaxes.trees import choose


class HostCollector:
    """Streams whose simulators are in the workers.

    A stream's state is its episode's seed and actions, from which a simulator is rebuilt.
    """

    def __init__(self, env: HostEnv, engine: str) -> None:
        self.env, self.engine = env, host_engine(env, engine, "steps")
        self._remote = Remote(env)

    def start(self, keys: jax.Array) -> Stream:
        count, seeds = len(keys), seeds_of(keys)
        (action,) = blank(self.env.action_space, 1)
        needed = 4 * count * self.env.max_steps * action.nbytes
        memory.check_fits("a record of each episode", needed, "lower num_envs or max_steps")
        actions = jnp.zeros((count, self.env.max_steps, *action.shape[1:]), action.dtype)
        history = History(seeds, jnp.zeros(count, jnp.int32), actions)
        return jax.vmap(Stream.starting)(history, self._remote.start(seeds)[1])

    def collect(
        self, actor: Actor, streams: Stream, carry: Any, keys: jax.Array, steps: int
    ) -> tuple[Stream, Any, Steps]:
        obs, own_carry, key = jax.tree.map(lambda x: x[0], (streams.obs, carry, keys))
        an_action = actor.act(actor.noise(key, 1)[0], obs, own_carry)[0]
        ticket = self._remote.restore(streams.state, streams.obs, after=an_action)
        live = streams._replace(state=jnp.broadcast_to(ticket, len(keys)))
        drawn = draw(actor, keys, steps)
        (live, carry), taken = unroll(self._advance, jax.vmap, actor, (live, carry), drawn)
        return live._replace(state=self._remote.history(live.state[0], streams.state)), carry, taken

    def _advance(
        self, keys: jax.Array, streams: Stream, actions: jax.Array, sound: jax.Array
    ) -> Advanced:
        ticket, after = self._remote.step(streams.state[0], actions)
        streams, outcome = jax.vmap(functools.partial(account_step, self.env))(
            streams, after, sound
        )
        ticket, first = jax.lax.cond(
            outcome.ended.any(),
            lambda: self._remote.reset(ticket, outcome.ended),
            lambda: (ticket, streams.obs),
        )
        obs = jax.vmap(choose)(outcome.ended, first, streams.obs)
        tickets = jnp.broadcast_to(ticket, len(keys))
        return streams._replace(state=tickets, obs=obs), outcome, streams.obs
