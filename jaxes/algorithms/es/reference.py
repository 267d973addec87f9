"""The observations on which safe mutations measure a policy, and how play records them."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from jaxes.envs import Env
from jaxes.policies import Policy, RunningStats
from jaxes.rollouts import Episode

_RECURRENT_STEPS = 10


class Reference(NamedTuple):
    """Short runs of play, batched as [sequence, ...]. A feed-forward policy's have one step."""

    obs: Any  # [time, ...], raw
    carry: Any  # at the first step
    live: jax.Array  # [time]; false after the episode's end


class _Recording(NamedTuple):
    carry: Any
    time: jax.Array
    chosen: jax.Array  # whether the present window is the one being kept
    kept: Reference


class Recorder(Policy):
    """Plays as the policy does, and keeps one window of each episode, chosen uniformly.

    Its params are (weights, key, at random): at random, it ignores the network's outputs.
    """

    member_axes = (0, 0, None)

    def __init__(self, env: Env, module: Any, observations: int, **options: Any) -> None:
        super().__init__(env, module, **options)
        self._plain_carry, self.initial_carry = self.initial_carry, self._blank_recording
        recurrent = bool(jax.tree.leaves(self._plain_carry()))
        self.steps = min(_RECURRENT_STEPS, observations) if recurrent else 1
        self.sequences = -(-observations // self.steps)

    def alone(self, params: Any) -> Any:
        return self.keyed(super().alone(params), jax.random.split(jax.random.key(0), 1))

    def keyed(self, params: Any, keys: jax.Array, at_random: bool = False) -> Any:
        return params, jax.random.key_data(keys), jnp.bool_(at_random)

    def apply(
        self, params: Any, stats: RunningStats | None, obs: Any, carry: _Recording
    ) -> tuple[jax.Array, _Recording]:
        weights, key_data, at_random = params
        key = jax.random.fold_in(jax.random.wrap_key_data(key_data), carry.time)
        outputs, next_carry = super().apply(weights, stats, obs, carry.carry)
        outputs = jax.lax.cond(
            at_random,
            lambda: jax.random.normal(jax.random.fold_in(key, 1), outputs.shape, outputs.dtype),
            lambda: outputs,
        )

        # Reservoir sampling: the n-th window replaces the kept one with probability 1 / n.
        window, place = jnp.divmod(carry.time, self.steps)
        chosen = jnp.where(place == 0, jax.random.uniform(key) * (window + 1) < 1, carry.chosen)
        slot = chosen & (jnp.arange(self.steps) == place)
        kept = Reference(
            jax.tree.map(
                lambda x, old: _where(slot, jnp.asarray(x, old.dtype), old), obs, carry.kept.obs
            ),
            _where(chosen & (place == 0), carry.carry, carry.kept.carry),
            jnp.where(chosen, jnp.arange(self.steps) <= place, carry.kept.live),
        )
        return outputs, _Recording(next_carry, carry.time + 1, chosen, kept)

    def blank_reference(self) -> Reference:
        blank = self._blank_recording().kept
        return jax.tree.map(lambda x: jnp.broadcast_to(x, (self.sequences, *x.shape)), blank)

    def collect(self, key: jax.Array, played: Episode, old: Reference) -> Reference:
        """A sample of the windows of `played` [member, episode]. Failed episodes give none."""
        sound = jnp.isfinite(played.total_reward).ravel()
        picks = jax.random.choice(key, sound.size, (self.sequences,), p=sound.astype(float))
        new = jax.tree.map(lambda x: jax.lax.collapse(x, 0, 2)[picks], played.carry.kept)
        return _where(sound[picks], new, old)

    def _blank_recording(self) -> _Recording:
        carry = jax.tree.map(jnp.asarray, self._plain_carry())
        obs = jax.tree.map(lambda x: jnp.stack([x] * self.steps), self.blank_observation())
        kept = Reference(obs, carry, jnp.zeros(self.steps, bool))
        return _Recording(carry, jnp.int32(0), jnp.bool_(False), kept)


def _where(condition: jax.Array, new: Any, old: Any) -> Any:
    """Choose along the leading axes of `old`."""

    def choose(a: jax.Array, b: jax.Array) -> jax.Array:
        return jnp.where(jnp.expand_dims(condition, range(condition.ndim, b.ndim)), a, b)

    return jax.tree.map(choose, new, old)
