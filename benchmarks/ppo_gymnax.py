"""Iterations of PPO on gymnax: jaxes beside rejax, with the same networks and settings."""

import functools
from collections.abc import Iterator
from typing import Any, NamedTuple

from benchmarks.harness import Comparison, Contender

EPOCHS, MINIBATCHES = 4, 4
STEPS_IN_A_CALL = 65_536  # both loop inside one compiled call, as their own `train` does


class Work(NamedTuple):
    env: str
    envs: int = 64
    unroll: int = 128
    hidden: tuple[int, ...] = (64, 64)
    activation: str = "tanh"
    channels: int = 0  # of a 3x3 convolution before the hidden layers


WORK = {
    "CartPole-v1": Work("CartPole-v1"),
    "Pendulum-v1": Work("Pendulum-v1"),
    "Acrobot-v1-96x48": Work("Acrobot-v1", 128, 50, (96, 48), "silu"),
    "CartPole-v1-4-envs": Work("CartPole-v1", envs=4),
    "Breakout-MinAtar": Work("Breakout-MinAtar", activation="relu"),
    "Breakout-MinAtar-conv": Work(
        "Breakout-MinAtar", hidden=(128,), activation="relu", channels=16
    ),
}


def repeated(step: Any, state: Any, work: Work) -> Iterator[tuple[float, None]]:
    import jax

    each = work.envs * work.unroll
    iterations = max(1, STEPS_IN_A_CALL // each)

    def run(state: Any) -> Any:
        return jax.lax.fori_loop(0, iterations, lambda _, state: step(state), state)

    compiled = jax.jit(run).lower(state).compile()  # once, though the state's weak types change
    while True:
        state = jax.block_until_ready(compiled(state))
        yield iterations * each, None


def build_jaxes(work: Work) -> Any:
    import jaxes

    network = functools.partial(jaxes.Conv, channels=(work.channels,))
    return jaxes.ppo(
        work.env,
        (network if work.channels else jaxes.MLP)(work.hidden, work.activation),
        num_envs=work.envs,
        unroll=work.unroll,
        epochs=EPOCHS,
        minibatches=MINIBATCHES,
        tuned=False,
        normalize_obs=False,
        normalize_rewards=False,
    )


def with_jaxes(work: Work) -> Iterator[tuple[float, None]]:
    import jax

    algo = build_jaxes(work)
    return repeated(lambda state: algo.step(state)[0], jax.jit(algo.init)(jax.random.key(0)), work)


def with_rejax(work: Work) -> Iterator[tuple[float, None]]:
    import gymnax
    import jax
    import rejax

    env, params = gymnax.make(work.env)
    algo = rejax.PPO.create(
        env=FiveValues(env),
        env_params=params,
        agent_kwargs={"activation": work.activation, "hidden_layer_sizes": work.hidden},
        num_envs=work.envs,
        num_steps=work.unroll,
        num_epochs=EPOCHS,
        num_minibatches=MINIBATCHES,
    )
    if work.channels:
        algo = algo.replace(
            actor=convolving(algo.actor, work.channels),
            critic=convolving(algo.critic, work.channels),
        )
    return repeated(algo.train_iteration, jax.jit(algo.init_state)(jax.random.key(0)), work)


class FiveValues:
    """gymnax's `step` as rejax expects it, with one flag for an episode's end."""

    def __init__(self, env: Any) -> None:
        self.env, self.default_params, self.reset = env, env.default_params, env.reset
        self.action_space, self.observation_space = env.action_space, env.observation_space

    def step(self, *args: Any) -> Any:
        obs, state, reward, terminated, truncated, info = self.env.step(*args)
        return obs, state, reward, terminated | truncated, info


def convolving(network: Any, channels: int) -> Any:
    """One of rejax's networks, which has no convolutions, with one before it."""
    import flax.linen as nn

    class Convolving(nn.Module):
        def setup(self) -> None:
            self.convolution, self.rest = (
                nn.Conv(channels, (3, 3), padding="VALID"),
                network.clone(),
            )

        def __call__(self, obs: Any, *args: Any, method: str = "__call__") -> Any:
            return getattr(self.rest, method)(nn.relu(self.convolution(obs)), *args)

        def action_log_prob(self, *args: Any) -> Any:
            return self(*args, method="action_log_prob")

        def log_prob_entropy(self, *args: Any) -> Any:
            return self(*args, method="log_prob_entropy")

    return Convolving()


def comparisons(on_cpu: bool) -> Iterator[Comparison]:
    for name, work in WORK.items():
        ours = Contender("jaxes", functools.partial(with_jaxes, work), is_peer=False)
        yield Comparison(
            f"ppo/{name}", [ours, Contender("rejax", functools.partial(with_rejax, work))]
        )
