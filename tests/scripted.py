"""An algorithm whose every result is written down beforehand, to test the loop against."""

import dataclasses
import functools
import json

import jax
import jax.numpy as jnp
import msgspec

import jaxes
from jaxes.algorithms.protocol import Successor
from jaxes.policies import Agent, Policy
from jaxes.rollouts import Engine
from jaxes.settings.es import ESSettings
from jaxes.sharding.devices import Devices


@functools.cache
def linear_policy():
    env = jaxes.make_env("Pendulum-v1")
    return env, Policy(env, jaxes.MLP(hidden=()))


@dataclasses.dataclass(frozen=True, eq=False)
class Scripted:
    """After n iterations every weight of its agent is n, and the agent scores `scores[n]`.

    The population's returns run the other way, so a loop that trusted them would choose wrongly.
    """

    scores: tuple = tuple(range(64))
    env_steps: int = 7
    fails_at: int = -1
    stalls_at: int = -1
    seed_bonus: float = 0.0  # times a number from 0 to 1 that the seed fixes
    settings: ESSettings = dataclasses.field(default_factory=ESSettings)

    name = "scripted"
    custom = ("strategy",)
    engine = Engine("vmap", "scripted")
    devices = Devices()

    @property
    def env(self):
        return linear_policy()[0]

    @property
    def policy(self):
        return linear_policy()[1]

    def init(self, key, agent=None):
        start = 0 if agent is None else jax.tree.leaves(agent.params)[0].ravel()[0]
        return {
            "n": jnp.int32(start),
            "key": key,
            "luck": jax.random.uniform(key),
            "members": jnp.zeros(self.settings.population),
            "nothing": jnp.zeros(0),
        }

    def step(self, state):
        n, (key, draw) = state["n"] + 1, jax.random.split(state["key"])
        metrics = {
            "return_mean": jnp.where(n == 1, jnp.nan, -self._score(n)),
            "return_max": jax.random.uniform(draw),
            "return_min": jnp.float32(state["members"].size),
            "env_steps": jnp.int32(self.env_steps),
            "failed": jnp.int32(0),
            "all_failed": n == self.fails_at,
        }
        if self.settings.restarts:
            metrics["stalled"] = n == self.stalls_at
        return state | {"n": n, "key": key}, metrics

    def agent(self, state):
        def filled(like):
            return jnp.full(like.shape, state["n"], like.dtype)

        params = jax.tree.map(filled, self.policy.param_shapes)
        dense = params["params"]["Dense_0"]
        dense["kernel"] = dense["kernel"].at[0].set(state["luck"])
        return Agent(self.policy, params, None)

    def score(self, agent, keys):
        dense = agent.params["params"]["Dense_0"]
        bonus = self.seed_bonus * dense["kernel"][0, 0]
        return jnp.full(keys.shape, self._score(dense["bias"][0].astype(int)) + bonus)

    @property
    def successor(self):
        if self.settings.restarts:
            return Successor(lambda metrics: metrics["stalled"], self._restarted, "stalled")
        return None

    def _restarted(self):
        population, restarts = 2 * self.settings.population, self.settings.restarts - 1
        settings = ESSettings(population=population, restarts=restarts)
        return dataclasses.replace(self, settings=settings)

    def _score(self, n):
        return jnp.array(self.scores, float)[jnp.minimum(n, len(self.scores) - 1)]


def age(agent):
    """After how many iterations `Scripted` made this agent."""
    return int(agent.params["params"]["Dense_0"]["bias"][0])


def rows(folder):
    """The log's line for each iteration, without the times, which no two runs share."""
    lines = (folder / "metrics.jsonl").read_text().splitlines()
    log = [row for row in map(json.loads, lines) if row["iteration"]]
    return [{k: v for k, v in row.items() if k not in ("seconds", "seeds_at_once")} for row in log]


def bits(folder):
    """All that the newest checkpoint holds, but for its time."""
    from jaxes.storage import checkpoints

    saved = checkpoints.latest(folder / "checkpoints")
    arrays = jax.tree.map(lambda x: x.tobytes(), (saved.state, saved.best, saved.agent))
    return msgspec.structs.replace(saved.progress, seconds=0), arrays, saved.agent_return
