"""The observations on which safe mutations measure a policy, and how play records them."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from jaxes.envs.protocol import BaseEnv
from jaxes.policies import Policy, RunningStats
from jaxes.rollouts import Episode, Members, Step, Tally, make_evaluator

_RECURRENT_STEPS = 10


class Reference(NamedTuple):
    """Short runs of play, batched as [sequence, ...]. A feed-forward policy's have one step."""

    obs: Any  # [time, ...], raw
    carry: Any  # at the first step
    live: jax.Array  # [time]; false after the episode's end


class Recording(NamedTuple):
    key: jax.Array  # raw key data
    chosen: jax.Array  # whether the present window is the one being kept
    kept: Reference


@dataclass(frozen=True)
class Recorder(Tally):
    """A tally that keeps one window of each episode, chosen uniformly."""

    policy: Policy
    steps: int  # in a window

    @classmethod
    def of(cls, policy: Policy, observations: int) -> "Recorder":
        recurrent = bool(jax.tree.leaves(jax.eval_shape(policy.initial_carry)))
        return cls(policy, min(_RECURRENT_STEPS, observations) if recurrent else 1)

    def start(self, obs: Any, key: jax.Array) -> Recording:
        carry = jax.tree.map(jnp.asarray, self.policy.initial_carry())
        obs = jax.tree.map(lambda x: jnp.stack([x] * self.steps), self.policy.blank_observation())
        kept = Reference(obs, carry, jnp.zeros(self.steps, bool))
        return Recording(jax.random.key_data(key), jnp.bool_(False), kept)

    def add(self, tally: Recording, step: Step) -> Recording:
        """Reservoir sampling: the n-th window replaces the kept one with probability 1 / n."""
        luck = jax.random.uniform(
            jax.random.fold_in(jax.random.wrap_key_data(tally.key), step.time)
        )
        window, place = jnp.divmod(step.time, self.steps)
        chosen = jnp.where(place == 0, luck * (window + 1) < 1, tally.chosen)
        slot, old = chosen & (jnp.arange(self.steps) == place), tally.kept
        kept = Reference(
            jax.tree.map(lambda x, o: _where(slot, jnp.asarray(x, o.dtype), o), step.obs, old.obs),
            _where(chosen & (place == 0), step.carry, old.carry),
            jnp.where(chosen, jnp.arange(self.steps) <= place, old.live),
        )
        return Recording(tally.key, chosen, kept)


def resampled(key: jax.Array, played: Episode, old: Reference) -> Reference:
    """As many windows as `old` has, out of `played` [member, episode]. Failures give none."""
    sound = jnp.isfinite(played.total_reward).ravel()
    picks = jax.random.choice(key, sound.size, (len(old.live),), p=sound.astype(float))
    new = jax.tree.map(lambda x: jax.lax.collapse(x, 0, 2)[picks], played.tallies["reference"].kept)
    return _where(sound[picks], new, old)


class RandomPlay:
    """The source of the first reference observations: episodes of random actions."""

    def __init__(
        self, env: BaseEnv, policy: Policy, observations: int, engine: str, with_stats: bool
    ) -> None:
        acting = _RandomActions(env, policy)
        self._recorder = Recorder(acting, Recorder.of(policy, observations).steps)
        self._sequences = -(-observations // self._recorder.steps)
        tallies = {"reference": self._recorder}
        self._evaluator = make_evaluator(env, acting, engine, with_stats, tallies)

    def reference(self, key: jax.Array, params: Any, stats: RunningStats | None) -> Reference:
        episode_key, action_key, sample_key = jax.random.split(key, 3)
        side = int(self._sequences**0.5) + 1  # so many action sequences, on so many seeds
        keys = jax.random.key_data(jax.random.split(action_key, side))
        members = Members(lambda rows: (params, keys[rows]), side)
        played = self._evaluator.play(members, stats, jax.random.split(episode_key, side))
        blank = self._recorder.start(None, key).kept
        blank = jax.tree.map(lambda x: jnp.broadcast_to(x, (self._sequences, *x.shape)), blank)
        found = resampled(sample_key, played, blank)
        return found._replace(carry=found.carry[0])


class _RandomActions(Policy):
    """Runs a policy for its carry alone. Params are (weights, key), and a carry (carry, time)."""

    member_axes = (None, 0)

    def __init__(self, env: BaseEnv, policy: Policy) -> None:
        super().__init__(env, policy.module, keys=policy.keys, format=policy.format)
        self.initial_carry = lambda: (policy.initial_carry(), jnp.int32(0))

    def alone(self, params: Any) -> Any:
        return params, jax.random.key_data(jax.random.key(0))[None]

    def apply(
        self, params: Any, stats: RunningStats | None, obs: Any, carry: Any
    ) -> tuple[jax.Array, Any]:
        (weights, key), (carry, time) = params, carry
        outputs, carry = super().apply(weights, stats, obs, carry)
        key = jax.random.fold_in(jax.random.wrap_key_data(key), time)
        return jax.random.normal(key, outputs.shape, outputs.dtype), (carry, time + 1)


def _where(condition: jax.Array, new: Any, old: Any) -> Any:
    """Choose along the leading axes of `old`."""

    def choose(a: jax.Array, b: jax.Array) -> jax.Array:
        return jnp.where(jnp.expand_dims(condition, range(condition.ndim, b.ndim)), a, b)

    return jax.tree.map(choose, new, old)
