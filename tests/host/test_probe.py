"""Environments that keep state across resets, or are costly to build."""

import dataclasses
import functools
import itertools
import random
import time

import gymnasium
import jax
import numpy as np
import pytest
from gymnasium import spaces, wrappers

import jaxes
from jaxes.host.callbacks import seeds_of
from jaxes.policies import Agent, Policy
from tests.host_envs import Walk, play_by_hand

KEY = jax.random.key(0)
SMALL = jaxes.MLP(hidden=(4,))


class Paying(gymnasium.Env):
    """Two steps, each of which pays `wage(self)`."""

    observation_space, action_space = spaces.Box(0, 1, (1,)), spaces.Discrete(2)

    def __init__(self, wage):
        self.wage, self.day = wage, 0
        self.rng, self.dice = np.random.default_rng(3), random.Random(3)

    def reset(self, *, seed=None, options=None):
        self.hour = 0
        return np.zeros(1, np.float32), {}

    def step(self, action):
        wage, self.hour = self.wage(self), self.hour + 1
        self.day += self.hour == 2
        return np.zeros(1, np.float32), wage, self.hour == 2, False, {}


class Spending(Paying):
    def step(self, action):
        return (
            np.zeros(1, np.float32),
            self.wage.pop() if self.wage else 0,
            not self.wage,
            False,
            {},
        )


def hidden_counter():
    hours = iter(range(10**6))
    return Paying(lambda _: next(hours))


class Dateless(Paying):
    """As `Paying`, with no day counter to give its state away."""

    day = property(lambda self: 0, lambda self, day: None)


def late_closure():
    hours = []
    return Dateless(lambda _: hours.append(0) or len(hours) > 9)


class Counted(Walk):
    episodes = 0

    def reset(self, **options):
        Counted.episodes += 1
        return super().reset(**options)


DAYS = []


class Calendar:
    day = 0


def late_global(_):
    DAYS.append(0)
    return len(DAYS) > 99


def late_in_another_class(_):
    Calendar.day += 1
    return Calendar.day > 99


class Collecting(Dateless):
    """Pays once it has met a few seeds."""

    def __init__(self):
        super().__init__(lambda env: len(env.met) > 5)
        self.met = set()

    def reset(self, *, seed=None, options=None):
        self.met.add(seed)
        return super().reset()


class Curriculum(Dateless):
    """Gets harder after a win, which random play never earns."""

    def __init__(self):
        super().__init__(lambda _: 1)
        self.level = 0

    def step(self, action):
        self.promote(won=action > 1)
        return super().step(action)

    def promote(self, won):
        if won:
            self.level += 1


def reading(wages):
    return Dateless(lambda _: next(wages))


KEEPING_STATE = {
    "a list in a closure": late_closure,
    "a cycle": lambda: reading(itertools.cycle([0] * 9 + [1] * 9)),
    "a generator": lambda: reading(hour // 9 for hour in range(99)),
    "an iterator": lambda: reading(iter([0] * 9 + [1] * 99)),
    "numpy's generator": lambda: Paying(lambda env: env.rng.uniform()),
    "Python's generator": lambda: Paying(lambda env: env.dice.random()),
    "a counter that matters late": lambda: Paying(lambda env: env.day > 5),
    "a counter in a closure": hidden_counter,
    "running statistics": lambda: wrappers.NormalizeReward(Paying(lambda env: env.hour + 1.0)),
}


def agent_for(env):
    policy = Policy(env, SMALL)
    return Agent(policy, policy.init(KEY), None)


def copies(agent, count):
    return jax.tree.map(lambda x: np.repeat(x[None], count, axis=0), agent.params)


@pytest.mark.parametrize("kind", KEEPING_STATE)
def test_the_score_is_that_of_a_plain_loop_every_time(kind):
    env, stock = jaxes.make_env(KEEPING_STATE[kind], workers=2), KEEPING_STATE[kind]()
    agent = agent_for(env)
    expected = [play_by_hand(stock, agent, 0, 2)[0] for _ in range(12)]
    assert len(set(expected)) > 1
    for _ in range(2):
        np.testing.assert_allclose(jaxes.evaluate(agent, env, 12).returns, expected, rtol=1e-6)


def test_members_meet_the_same_days_and_go_on_to_new_ones():
    env = jaxes.make_env(Paying, wage=lambda env: env.day, workers=2)
    params = copies(agent_for(env), 131)  # more than a block for each worker
    for days in ([0, 1, 2], [3, 4, 5]):
        returns = jaxes.rollout(env, SMALL, params, KEY, episodes=3).returns
        np.testing.assert_array_equal(returns, np.tile(days, (131, 1)) * 2)


@pytest.mark.parametrize(
    ("source", "keeps_state", "reuse"),
    [
        (Walk, False, True),
        (lambda: Dateless(lambda _: 1), False, True),
        (Counted, True, True),
        (Collecting, True, True),
        (Curriculum, True, True),
        (lambda: Dateless(late_global), True, True),
        (lambda: Dateless(late_in_another_class), True, True),
        (lambda: Dateless(lambda _: np.random.rand() > 1 - 1e-9), True, True),
        (lambda: Dateless(lambda _: random.random() > 1 - 1e-9), True, True),
        ("gym:Taxi-v4", False, True),
        (lambda: wrappers.RecordEpisodeStatistics(gymnasium.make("Pendulum-v1")), False, True),
        ("gym:BipedalWalker-v3", False, False),
        (lambda: wrappers.NormalizeReward(gymnasium.make("LunarLander-v3")), True, True),
        (lambda: Spending([1, 1, 1]), False, False),
    ],
)
def test_what_the_probe_finds(source, keeps_state, reuse):
    assert jaxes.make_env(source).probe(200)[:2] == (keeps_state, reuse)


def test_a_slow_simulator_is_built_a_few_times_and_plays_as_a_quick_one(tmp_path):
    def make():
        time.sleep(0.13)
        with (tmp_path / "builds").open("a") as file:
            file.write(".")
        return Walk()

    env = jaxes.make_env(make, workers=1)
    agent, keys = agent_for(env), jax.random.split(KEY, 40)
    returns = jaxes.rollout(env, SMALL, copies(agent, 1), KEY, episodes=40).returns[0]
    assert len((tmp_path / "builds").read_text()) <= 5
    expected = [play_by_hand(Walk(), agent, seed, 99)[0] for seed in seeds_of(keys)]
    np.testing.assert_allclose(returns, expected, rtol=1e-4)


def test_statistics_that_the_agent_would_need_are_refused_unless_frozen():
    def make(update):
        env = wrappers.NormalizeObservation(Walk())
        env.update_running_mean = update
        return wrappers.ClipAction(env)

    with pytest.raises(jaxes.JaxesError, match=r"NormalizeObservation.*normalize_obs"):
        jaxes.make_env(make, update=True)
    assert jaxes.make_env(make, update=False).probe(30).keeps_state is False


def test_a_worker_builds_an_id_as_gymnasium_does(monkeypatch):
    @dataclasses.dataclass
    class Shift:
        crew: "Unknown" = None  # noqa: F821

    scope = {"Spending": Spending, "Shift": Shift, "__name__": "nowhere"}
    source = """
class Mine(Spending):
    note: Unknown
    def __init__(self, wage, log: Unknown | None = None) -> Unknown:
        super().__init__(wage)
        self.shift = Shift()
    def reset(self, *, seed=None, options=None):
        assert (self.spec.id, self.spec.max_episode_steps) == ("Mine-v0", 7)
        return super().reset()
"""
    exec(source, scope)  # Python 3.12 could not define it
    spec = functools.partial(gymnasium.envs.registration.EnvSpec, max_episode_steps=7)
    mine = spec("Mine-v0", scope["Mine"], kwargs={"wage": [1, 2]})
    monkeypatch.setitem(gymnasium.registry, "Mine-v0", mine)
    for args, total in (({}, 3), ({"wage": [4, 5]}, 9)):
        env = jaxes.make_env("gym:Mine-v0", workers=1, **args)
        assert jaxes.evaluate(agent_for(env), env, 3).returns.tolist() == [total] * 3
