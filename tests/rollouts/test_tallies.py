"""A tally sees the same steps on every evaluator."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxes
from jaxes.envs import Box, Env, Transition
from jaxes.host import evaluator as host
from jaxes.policies import Policy
from jaxes.rollouts import Members, Tally, engine, make_evaluator
from tests.host_envs import Stairs
from tests.rollouts.test_episode import Constant, acting


class JaxStairs(Env):
    """As `Stairs`, and it reports the effort so far, which no outcome reads."""

    name, max_steps = "stairs", 9
    observation_space, action_space = Box(0, 99, (1,)), Box(-1, 1, (1,))

    def reset(self, key):
        return (jnp.ones(1), jnp.zeros(())), jnp.ones(1)

    def step(self, key, state, action):
        height, effort = state[0] + 1 + action, state[1] + 1
        over, metrics = height[0] > 4, {"effort": effort}
        return Transition((height, effort), height, height[0], over, jnp.bool_(False), metrics)

    def with_max_steps(self, max_steps):
        raise NotImplementedError


class Sums(Tally):
    reads_metrics = True

    def start(self, obs, key):
        return jnp.zeros(6).at[0].set(obs[0]), jax.random.uniform(key)

    def add(self, tally, step):
        parts = (step.obs, step.action, step.reward, step.next_obs, step.time)
        return tally[0] + jnp.hstack([*parts, step.metrics.get("effort", 0)]), tally[1]


@pytest.mark.parametrize("where", ["kernel", "step kernel", "vmap", "workers", "remote"])
def test_a_tally_sees_each_step_once(where, monkeypatch):
    if where == "step kernel":
        monkeypatch.setitem(engine.MOST_WEIGHTS_IN_A_KERNEL, "cpu", 0)
    if where == "remote":
        monkeypatch.setitem(host.MOST_WEIGHTS_IN_A_WORKER, "cpu", 0)
    in_jax = where not in ("workers", "remote")
    env = JaxStairs() if in_jax else jaxes.make_env(Stairs, workers=1)
    policy, name = Policy(env, Constant()), "vmap" if where == "vmap" else "auto"
    evaluator = make_evaluator(env, policy, name, False, {"sums": Sums()}, chunk=2)
    members = Members.of(policy, acting(0.25, 0.75, 0.25))
    played = jax.jit(lambda: evaluator.play(members, None, jax.random.split(jax.random.key(0))))()
    sums, luck = played.tallies["sums"]

    # The heights are 1, 2.25, 3.5, 4.75, and 1, 2.75, 4.5.
    slow, fast = [7.75, 0.75, 10.5, 10.5, 3, 6 * in_jax], [4.75, 1.5, 7.25, 7.25, 1, 3 * in_jax]
    np.testing.assert_allclose(sums, [[slow] * 2, [fast] * 2, [slow] * 2], rtol=1e-5)
    assert len(np.unique(luck)) == 6
