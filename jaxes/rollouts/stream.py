"""Environments that never stop: each starts a new episode as soon as one ends."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple, Protocol

import jax
import jax.numpy as jnp
import numpy as np

from jaxes.compiler import as_kernel
from jaxes.compiler.boundary import raw_key
from jaxes.envs import Env
from jaxes.envs.lean import Lean
from jaxes.envs.protocol import blank_action
from jaxes.rollouts.engine import choose_engine, step_kernel
from jaxes.rollouts.episode import Step
from jaxes.sharding.devices import varying_like
from jaxes.trees import all_finite, choose, is_key

# Outside a kernel, environments reset in groups of this share of the batch.
_RESET_GROUPS = 16


class Actor(Protocol):
    """A stochastic policy, as functions of one observation."""

    def initial_carry(self) -> Any: ...

    def noise(self, key: jax.Array, steps: int) -> jax.Array:
        """The randomness of so many actions, [time, ...]."""

    def act(self, noise: jax.Array, obs: Any, carry: Any) -> tuple[jax.Array, Any, Any]:
        """An action, notes to keep about it, and the next carry."""

    def value(self, obs: Any, carry: Any) -> jax.Array:
        """The worth of the rest of an episode."""


class Stream(NamedTuple):
    state: Any  # keys in it are raw data and unread fields are zeros, except during `collect`
    obs: Any
    total_reward: jax.Array  # so far in this episode
    length: jax.Array
    last_return: jax.Array  # of the last episode that finished; NaN until there is one
    last_failed: jax.Array  # the last episode did not finish, but failed

    @classmethod
    def starting(cls, state: Any, obs: Any) -> "Stream":
        no_return = jnp.full((), jnp.nan, float)
        return cls(state, obs, jnp.zeros(()), jnp.int32(0), no_return, jnp.bool_(False))


class Outcome(NamedTuple):
    reward: jax.Array
    terminated: jax.Array
    ended: jax.Array  # for any reason: the next step belongs to a new episode
    failed: jax.Array  # a reward, an observation or the actor's output was not finite


class Steps(NamedTuple):
    """What happened, [time, env, ...]."""

    obs: Any
    notes: Any
    outcome: Outcome
    # Where a time limit or the end of collection cuts an episode short, the value of its last
    # observation. Elsewhere it is zero.
    cut_value: jax.Array


Advanced = tuple[Stream, Outcome, Any]  # the last is the observation before any reset


class Collector:
    """A batch of streams, on the engine that suits them."""

    def __init__(
        self, env: Env, engine: str, small_actor: Callable[[], Actor] | None = None, steps: int = 1
    ) -> None:
        """A kernel may hold an actor such as `small_actor()`, and whole unrolls of `steps`."""
        self.env, self._lean = env, Lean(env)
        lean, key = self._lean, jax.random.key(0)
        self._field_types, _ = jax.eval_shape(lean.reset, key)
        self._unroll = in_step(functools.partial(_advance_batch, lean, lean.step))
        self._first: Callable[..., Stream] = functools.partial(_first, lean)
        first_kernel = as_kernel(self._first)  # XLA takes several times as long to compile it

        def fuse_unrolls() -> None:
            def trace() -> Any:
                assert small_actor is not None
                actor, keys = small_actor(), key[None]
                carry = jax.vmap(actor.initial_carry, axis_size=1)()
                start = (jax.vmap(functools.partial(_first, lean))(keys), carry)
                return _each_alone(lean, actor, start, _drawn(actor, keys, steps))

            jax.eval_shape(trace)
            self._unroll, self._first = functools.partial(_each_alone, lean), first_kernel

        def fuse_both() -> None:
            kernel = as_kernel(functools.partial(_advance_one, lean))
            jax.eval_shape(lambda: kernel(key, _first(lean, key), blank_action(env), np.True_))
            self._unroll, self._first = in_step(jax.vmap(kernel)), first_kernel

        def fuse_step() -> None:
            self._unroll = in_step(functools.partial(_advance_batch, lean, step_kernel(lean)))

        kernels = {"whole unrolls": fuse_unrolls} if small_actor else {}
        kernels |= {"environment steps and resets": fuse_both, "environment steps": fuse_step}
        self.engine = choose_engine(engine, kernels)

    def start(self, keys: jax.Array) -> Stream:
        """A stream for each of `keys` [env]."""
        return self._at_rest(jax.vmap(self._first)(keys))

    def collect(
        self, actor: Actor, streams: Stream, carry: Any, keys: jax.Array, steps: int
    ) -> tuple[Stream, Any, Steps]:
        """Take `steps` steps. `streams`, the actor's `carry` and `keys` are [env, ...]."""
        start = (self._awake(streams), carry)
        (streams, carry), taken = self._unroll(actor, start, _drawn(actor, keys, steps))
        return self._at_rest(streams), carry, taken

    def _at_rest(self, streams: Stream) -> Stream:
        """As a checkpoint holds them: whole states, with raw keys."""
        state = jax.vmap(self._lean.fill, axis_size=len(streams.length))(streams.state)
        return streams._replace(state=varying_like(streams.length, jax.tree.map(raw_key, state)))

    def _awake(self, streams: Stream) -> Stream:
        fields = [
            jax.random.wrap_key_data(x, dtype=like.dtype) if is_key(like) else x
            for x, like in zip(self._lean.strip(streams.state), self._field_types, strict=True)
        ]
        return streams._replace(state=fields)


def in_step(advance: Callable[..., Advanced]) -> Callable[..., Any]:
    """An unroll of the whole batch, with one call of the actor and of `advance` a step."""
    return functools.partial(_unroll, advance, jax.vmap)


def _each_alone(env: Env, actor: Actor, start: Any, drawn: Any) -> Any:
    """An unroll in one kernel, where each environment keeps its lane and its state's layout."""
    advance = functools.partial(_advance_one, env)
    kernel = as_kernel(functools.partial(_unroll, advance, lambda f: f, actor))
    return jax.vmap(kernel, (0, 1), (0, 1))(start, drawn)


def _drawn(actor: Actor, keys: jax.Array, steps: int) -> tuple[jax.Array, jax.Array]:
    """The actor's noise and the environments' keys, [time, env, ...]."""

    def draw(key: jax.Array) -> tuple[jax.Array, jax.Array]:
        noise_key, step_key = jax.random.split(key)
        return actor.noise(noise_key, steps), jax.random.split(step_key, steps)

    return jax.vmap(draw, out_axes=1)(keys)


def _unroll(
    advance: Callable[..., Advanced], each: Callable[..., Any], actor: Actor, start: Any, drawn: Any
) -> tuple[tuple[Stream, Any], Steps]:
    """`each` is `jax.vmap` for a batch of streams, and changes nothing for a single one."""

    def step(now: tuple[Stream, Any], given: Any) -> tuple[tuple[Stream, Any], Steps]:
        (before, carry), (noise, keys, is_last) = now, given
        actions, notes, carry = each(actor.act)(noise, before.obs, carry)
        sound = each(all_finite)((notes, carry))
        after, outcome, last_obs = advance(keys, before, actions, sound)
        cut = (outcome.ended | is_last) & ~outcome.terminated & ~outcome.failed
        cut_value = jax.lax.cond(
            cut.any(),
            lambda: jnp.where(cut, each(actor.value)(last_obs, carry), 0),
            lambda: jnp.zeros_like(after.total_reward),
        )
        carry = each(lambda ended, x: choose(ended, actor.initial_carry(), x))(outcome.ended, carry)
        return (after, carry), Steps(before.obs, notes, outcome, cut_value)

    steps = len(drawn[1])
    return jax.lax.scan(step, start, (*drawn, np.arange(steps) == steps - 1))


def _first(env: Env, key: jax.Array) -> Stream:
    return Stream.starting(*env.reset(key))


def account_step(
    env: Env, step: Step, key: jax.Array, stream: Stream, action: jax.Array, sound: jax.Array
) -> tuple[Stream, Outcome]:
    """One step and its accounts. If the episode ends, the state and observation are its last."""
    after = step(key, stream.state, action)
    total, length = stream.total_reward + after.reward, stream.length + 1
    # The observation that an episode terminates with is never used.
    sound &= all_finite((total, stream.obs)) & (after.terminated | all_finite(after.obs))
    ended = after.terminated | after.truncated | (length >= env.max_steps) | ~sound
    stream = Stream(
        varying_like(ended, after.state),
        varying_like(ended, after.obs),
        jnp.where(ended, 0, total),
        jnp.where(ended, 0, length),
        jnp.where(ended & sound, total, stream.last_return),
        jnp.where(ended, ~sound, stream.last_failed),
    )
    return stream, Outcome(after.reward, after.terminated, ended, ~sound)


def _reset(env: Env, step_key: jax.Array) -> tuple[Any, Any]:
    # Not a small number: folding in i gives the key that the step gets from a split at index i.
    return env.reset(jax.random.fold_in(step_key, 2**31 - 1))


def _advance_one(
    env: Env, key: jax.Array, stream: Stream, action: jax.Array, sound: jax.Array
) -> Advanced:
    """For a kernel, which skips the reset unless one of its lanes needs it."""
    stream, outcome = account_step(env, env.step, key, stream, action, sound)
    state, obs = jax.lax.cond(
        outcome.ended,
        lambda: varying_like(outcome.ended, _reset(env, key)),
        lambda: (stream.state, stream.obs),
    )
    return stream._replace(state=state, obs=obs), outcome, stream.obs


def _advance_batch(
    env: Env, step: Step, keys: jax.Array, streams: Stream, actions: jax.Array, sound: jax.Array
) -> Advanced:
    """`jax.vmap(_advance_one)` would reset every environment on every step, and then select.

    This gathers those that have ended, so the cost follows their number.
    """
    streams, outcome = jax.vmap(functools.partial(account_step, env, step))(
        keys, streams, actions, sound
    )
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
