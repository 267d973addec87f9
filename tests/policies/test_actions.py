import jax
import jax.numpy as jnp
import numpy as np
import pytest
from gymnasium import spaces
from hypothesis import given, settings
from hypothesis import strategies as st

import jaxes
from jaxes.envs import Box, Discrete, MultiBinary, MultiDiscrete
from jaxes.policies.actions import decisive, to_action
from tests.algorithms.es.probes import small_es
from tests.algorithms.ppo.probes import Probe, run, small_ppo
from tests.policies.stored_tasks import Task

OUTPUTS = np.concatenate([[-np.inf, -1e30], np.linspace(-30, 30, 601), [1e30, np.inf]])


def actions(space):
    return np.asarray(jax.vmap(lambda x: to_action(space, x))(jnp.asarray(OUTPUTS)[:, None]))[:, 0]


@settings(max_examples=30)
@given(st.floats(-1e3, 1e3, width=32, allow_subnormal=False), st.floats(0.125, 1e3, width=32))
def test_a_bounded_box_is_covered_and_never_left(low, width):
    low, high = np.float32(low), np.float32(low + width)
    taken = actions(Box(low, high, (1,)))
    assert low <= taken.min() and taken.max() <= high
    np.testing.assert_allclose([taken[0], taken[-1]], [low, high], atol=2e-4)
    assert np.abs(np.diff(taken)).max() < 0.06 * width


def test_missing_bounds_leave_that_side_open():
    np.testing.assert_array_equal(actions(Box(-np.inf, np.inf, (1,))), np.float32(OUTPUTS))
    above, below = actions(Box(2, np.inf, (1,))), actions(Box(-3.4e38, 2, (1,)))
    assert (above.min(), below.max()) == (2, 2)
    assert above[-2] > 1e29 and below[1] < -1e29


def test_each_element_has_its_own_bounds():
    space = Box([[0, -5]], [[1, -3]], (1, 2))
    np.testing.assert_array_equal(to_action(space, jnp.zeros(2)), [[0.5, -4]])


def test_an_integer_box_reaches_every_value():
    assert set(actions(Box(-1, 3, (1,), np.int32)).tolist()) == {-1, 0, 1, 2, 3}


def test_the_largest_logit_is_taken():
    assert to_action(Discrete(3), jnp.array([0.1, 2.0, -1.0])) == 1


def test_each_choice_takes_its_own_logits_and_may_mask_some():
    space = {"a": MultiBinary(3), "b": (Discrete(2, start=-5), MultiDiscrete([3, 1, 2], start=1))}
    outputs = jnp.array([np.inf, -np.inf, 0.1, 0, 1, -np.inf, -7, -9, -3, -2, -1])
    action = to_action(space, outputs)
    assert jax.tree.map(lambda x: x.tolist(), action) == {"a": [1, 0, 1], "b": (-4, [2, 1, 2])}
    is_finite = lambda x: all(np.isfinite(part).all() for part in decisive(space, x))
    assert is_finite(outputs)
    assert not is_finite(outputs.at[8].set(-np.inf)) and not is_finite(outputs.at[0].set(np.nan))


AWKWARD = [
    spaces.Discrete(3, start=-7, dtype=np.int8),
    spaces.Box(-0.1, 0.1, (2,), np.float64),
    spaces.Dict(
        fixed=spaces.Box(0.1, 0.1, (1,), np.float64),
        half=spaces.Box(-0.3, 0.7, (), np.float16),
        wide=spaces.Box(-(2**24) - 3, 2**31 - 1, (2,), np.int64),
        rest=spaces.Tuple(
            [
                spaces.Box(0, 255, (1,), np.uint8),
                spaces.MultiBinary([2, 1]),
                spaces.MultiDiscrete([[2, 3]], np.int8, start=[[-1, 4]]),
                spaces.Discrete(2, start=9),
            ]
        ),
    ),
]


@pytest.mark.parametrize("space", AWKWARD, ids=["discrete", "float64", "nested"])
def test_an_agent_gives_the_stock_step_an_action_of_its_space(space):
    make = lambda: Task(spaces.Box(-1, 1, (8,)), space)
    env, task = jaxes.make_env(make, workers=1), make()
    policy = jaxes.policies.Policy(env, jaxes.MLP(()))
    params = jax.tree.map(lambda x: 100 * x, policy.init(jax.random.key(0)))  # so it saturates
    agent = jaxes.Agent(policy, params, None)
    for seed in range(20):
        task.step(agent.act(task.reset(seed=seed)[0], ())[0])  # which checks the action
    assert np.isfinite(jaxes.evaluate(agent, env, 4, max_steps=5).return_mean)


@pytest.mark.parametrize(
    "build",
    [
        lambda env: small_es(env, population=64, sigma=0.5, learning_rate=0.05, engine="fused"),
        lambda env: small_ppo(env, jaxes.MLP(()), learning_rate=0.03, engine="fused"),
    ],
    ids=["es", "ppo"],
)
def test_every_part_of_a_nested_action_is_learned(build):
    def pay(state, action):
        bits, (dials, push) = action["bits"], action["rest"]
        right = (bits == np.array([1, 0])).sum() + (dials == np.array([3, 2])).sum()
        return right - (push[0] - 2) ** 2

    space = {"bits": MultiBinary(2), "rest": (MultiDiscrete([5, 3], start=1), Box(0, 3, (1,)))}
    algo = build(Probe(pay, max_steps=1, action_space=space))
    action, _ = algo.agent(run(algo, 40)[0]).act(jnp.zeros(2), ())
    assert pay(None, action) > 3.9
