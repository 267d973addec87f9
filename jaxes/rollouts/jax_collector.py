"""The `Collector` of an environment that is written in JAX."""

import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxes.compiler import as_kernel
from jaxes.compiler.boundary import raw_key
from jaxes.envs import Env
from jaxes.envs.lean import Lean
from jaxes.envs.protocol import blank_action
from jaxes.rollouts.engine import choose_engine, step_kernel
from jaxes.rollouts.episode import StepFunction
from jaxes.rollouts.stream import Actor, Advanced, Steps, Stream, account_step, draw, unroll
from jaxes.sharding.devices import varying_like
from jaxes.trees import is_key

# Outside a kernel, environments reset in groups of this share of the batch.
_RESET_GROUPS = 16


class JaxCollector:
    """A batch of streams, on the engine that suits them."""

    def __init__(
        self, env: Env, engine: str, small_actor: Callable[[], Actor] | None = None, steps: int = 1
    ) -> None:
        """A kernel may hold an actor such as `small_actor()`, and whole unrolls of `steps`."""
        self.env, self._lean = env, Lean(env)
        lean, key = self._lean, jax.random.key(0)
        self._field_types, _ = jax.eval_shape(lean.reset, key)
        self._unroll = _in_step(functools.partial(_advance_batch, lean, lean.step))
        self._first: Callable[..., Stream] = functools.partial(_first, lean)
        first_kernel = as_kernel(self._first)  # XLA takes several times as long to compile it

        def fuse_unrolls() -> None:
            def trace() -> Any:
                assert small_actor is not None
                actor, keys = small_actor(), key[None]
                carry = jax.vmap(actor.initial_carry, axis_size=1)()
                start = (jax.vmap(functools.partial(_first, lean))(keys), carry)
                return _each_alone(lean, actor, start, draw(actor, keys, steps))

            jax.eval_shape(trace)
            self._unroll, self._first = functools.partial(_each_alone, lean), first_kernel

        def fuse_both() -> None:
            kernel = as_kernel(functools.partial(_advance_one, lean))
            jax.eval_shape(lambda: kernel(key, _first(lean, key), blank_action(env), np.True_))
            self._unroll, self._first = _in_step(jax.vmap(kernel)), first_kernel

        def fuse_step() -> None:
            self._unroll = _in_step(functools.partial(_advance_batch, lean, step_kernel(lean)))

        kernels = {"whole unrolls": fuse_unrolls} if small_actor else {}
        kernels |= {"environment steps and resets": fuse_both, "environment steps": fuse_step}
        self.engine = choose_engine(engine, kernels)

    def start(self, keys: jax.Array) -> Stream:
        return self._at_rest(jax.vmap(self._first)(keys))

    def collect(
        self, actor: Actor, streams: Stream, carry: Any, keys: jax.Array, steps: int
    ) -> tuple[Stream, Any, Steps]:
        start = (self._awake(streams), carry)
        (streams, carry), taken = self._unroll(actor, start, draw(actor, keys, steps))
        return self._at_rest(streams), carry, taken

    def _at_rest(self, streams: Stream) -> Stream:
        """`streams` as a checkpoint holds them: whole states, with raw keys."""
        state = jax.vmap(self._lean.fill, axis_size=len(streams.length))(streams.state)
        return streams._replace(state=varying_like(streams.length, jax.tree.map(raw_key, state)))

    def _awake(self, streams: Stream) -> Stream:
        fields = [
            jax.random.wrap_key_data(x, dtype=like.dtype) if is_key(like) else x
            for x, like in zip(self._lean.strip(streams.state), self._field_types, strict=True)
        ]
        return streams._replace(state=fields)


def _in_step(advance: Callable[..., Advanced]) -> Callable[..., Any]:
    """An unroll of the whole batch, with one call of the actor and of `advance` a step."""
    return functools.partial(unroll, advance, jax.vmap)


def _each_alone(env: Env, actor: Actor, start: Any, drawn: Any) -> Any:
    """An unroll in one kernel, where each environment keeps its lane and its state's layout."""
    advance = functools.partial(_advance_one, env)
    kernel = as_kernel(functools.partial(unroll, advance, lambda f: f, actor))
    return jax.vmap(kernel, (0, 1), (0, 1))(start, drawn)


def _first(env: Env, key: jax.Array) -> Stream:
    return Stream.starting(*env.reset(key))


def _reset(env: Env, step_key: jax.Array) -> tuple[Any, Any]:
    # Not a small number: folding in i gives the key that the step gets from a split at index i.
    return env.reset(jax.random.fold_in(step_key, 2**31 - 1))


def _advance_one(
    env: Env, key: jax.Array, stream: Stream, action: jax.Array, sound: jax.Array
) -> Advanced:
    """One stream's step and reset. A kernel skips the reset unless one of its lanes needs it."""
    stream, outcome = account_step(env, stream, env.step(key, stream.state, action), sound)
    state, obs = jax.lax.cond(
        outcome.ended,
        lambda: varying_like(outcome.ended, _reset(env, key)),
        lambda: (stream.state, stream.obs),
    )
    return stream._replace(state=state, obs=obs), outcome, stream.obs


def _advance_batch(
    env: Env,
    step: StepFunction,
    keys: jax.Array,
    streams: Stream,
    actions: jax.Array,
    sound: jax.Array,
) -> Advanced:
    """`jax.vmap(_advance_one)` would reset every environment on every step, and then select.

    This gathers those that have ended, so the cost follows their number.
    """
    after = jax.vmap(step)(keys, streams.state, actions)
    streams, outcome = jax.vmap(functools.partial(account_step, env))(streams, after, sound)
    count = len(keys)

    def reset_group(now: tuple[jax.Array, Any]) -> tuple[jax.Array, Any]:
        waiting, current = now
        (group,) = jnp.nonzero(waiting, size=-(-count // _RESET_GROUPS), fill_value=count)
        fresh = jax.vmap(functools.partial(_reset, env))(keys[jnp.minimum(group, count - 1)])
        current = jax.tree.map(lambda x, new: x.at[group].set(new, mode="drop"), current, fresh)
        return waiting.at[group].set(False, mode="drop"), current

    start = (outcome.ended, (streams.state, streams.obs))
    _, (state, obs) = jax.lax.while_loop(lambda now: now[0].any(), reset_group, start)
    return streams._replace(state=state, obs=obs), outcome, streams.obs
