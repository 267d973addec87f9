import subprocess
import sys

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import onnxruntime
import pytest

import jaxes
from jaxes.envs import Box, Discrete, MultiBinary, MultiDiscrete
from jaxes.outputs import exporting
from tests.outputs.agents import random_agent

IMAGE = Box(0, 255, (6, 5, 2), np.uint8)
VECTOR = Box(-np.inf, np.inf, (3,))
LOPSIDED = Box([0, 2, -np.inf, -np.inf], [5, np.inf, 1, np.inf], (4,))


class Spaces:
    name = "spaces"

    def __init__(self, observation_space, action_space):
        self.observation_space, self.action_space = observation_space, action_space


def sample(space, random, batch):
    if isinstance(space, Discrete):
        return random.integers(space.n, size=batch, dtype=np.int32)
    return (random.random((batch, *space.shape)) * 30).astype(space.dtype)


@pytest.mark.parametrize(
    ("network", "observations", "actions", "inputs"),
    [
        (jaxes.MLP((8,), "silu"), VECTOR, LOPSIDED, ["obs"]),
        (
            jaxes.GRU((4,)),
            {"a": VECTOR, "b": Discrete(3)},
            Discrete(5),
            ["obs_a", "obs_b", "carry"],
        ),
        (jaxes.Conv((4,), "relu", channels=(2,)), IMAGE, Discrete(3), ["obs"]),
        (jaxes.ConvGRU((4,), channels=(2,)), IMAGE, Box(-2, 1, (2,)), ["obs", "carry"]),
    ],
    ids=["mlp", "gru", "conv", "convgru"],
)
def test_onnxruntime_gives_the_agents_actions(tmp_path, network, observations, actions, inputs):
    agent = random_agent(Spaces(observations, actions), network)
    session = onnxruntime.InferenceSession(jaxes.export(agent, tmp_path / "agent.onnx"))
    assert [entry.name for entry in session.get_inputs()] == inputs
    random, act = np.random.default_rng(1), jax.jit(jax.vmap(agent.act))
    for batch in (1, 7):
        carry = jax.tree.map(lambda x, n=batch: np.tile(x, (n, 1)), agent.initial_carry())
        theirs = jax.tree.leaves(carry)
        for _ in range(3):
            obs = jax.tree.map(lambda space, n=batch: sample(space, random, n), observations)
            feeds = dict(zip(inputs, jax.tree.leaves(obs) + theirs, strict=True))
            action, *theirs = session.run(None, feeds)
            expected, carry = act(obs, carry)
            assert action.dtype == expected.dtype
            np.testing.assert_allclose(action, expected, rtol=1e-4, atol=1e-4)


def test_the_model_takes_the_policys_keys_and_gives_each_part_of_an_action(tmp_path):
    stack = Box(0, 255, (2, 5, 5), np.uint8)
    actions = {"a": (Discrete(3, start=7), MultiDiscrete([2, 4], start=-1)), "b": MultiBinary(3)}
    spaces = Spaces({"privileged": VECTOR, "stack": stack}, actions | {"c": Box(-0.1, 0.1, (1,))})
    agent = random_agent(spaces, jaxes.Conv((), channels=(2,)))
    session = onnxruntime.InferenceSession(jaxes.export(agent, tmp_path / "agent.onnx"))
    stacks = sample(stack, np.random.default_rng(1), 9) * 8
    given = session.run(["action_a_0", "action_a_1", "action_b", "action_c"], {"obs_stack": stacks})
    expected, _ = jax.vmap(agent.act)({"stack": stacks}, ())
    for theirs, ours in zip(given, jax.tree.leaves(expected), strict=True):
        np.testing.assert_allclose(theirs, ours, atol=1e-5, strict=True)


def test_the_agent_is_compared_at_full_precision(tmp_path, monkeypatch):
    programs, convert = [], exporting._convert

    def recording(act, types, *names):
        batch = [jnp.zeros((2, *x.shape), x.dtype) for x in types]
        programs.append(str(jax.make_jaxpr(act)(*batch)))
        return convert(act, types, *names)

    monkeypatch.setattr(exporting, "_convert", recording)
    agent = random_agent(Spaces(VECTOR, LOPSIDED), jaxes.MLP((4,)))
    with jax.default_matmul_precision("tensorfloat32"):
        agent.act(jnp.zeros(3), ())  # a trace from before must not serve
        jaxes.export(agent, tmp_path / "agent.onnx")
    assert programs[0].count("dot_general") == programs[0].count("(Precision.HIGHEST,") == 2


def test_the_model_runs_without_jax(tmp_path):
    agent = random_agent(Spaces(VECTOR, LOPSIDED), jaxes.MLP(()))
    script = (
        "import sys; sys.modules['jax'] = sys.modules['jaxes'] = None; import onnxruntime as o;"
        "print(*o.InferenceSession(sys.argv[1]).run(['action'], {'obs': [[1., 2., 3.]]})[0][0])"
    )
    model = jaxes.export(agent, tmp_path / "agent.onnx")
    printed = subprocess.check_output([sys.executable, "-c", script, model], text=True)
    expected, _ = agent.act(jnp.array([1.0, 2.0, 3.0]), ())
    np.testing.assert_allclose([float(x) for x in printed.split()], expected, atol=1e-5)


def test_a_model_that_is_wrong_or_impossible_is_not_written(tmp_path, monkeypatch):
    class CallsPython(nn.Module):
        @nn.compact
        def __call__(self, obs):
            return nn.Dense(4)(jax.pure_callback(np.sort, obs, obs, vmap_method="expand_dims"))

    spaces = Spaces(VECTOR, LOPSIDED)
    with pytest.raises(jaxes.JaxesError, match="cannot convert"):
        jaxes.export(random_agent(spaces, CallsPython()), tmp_path / "agent.onnx")
    run = exporting._run
    monkeypatch.setattr(exporting, "_run", lambda *given: [x + 0.1 for x in run(*given)])
    with pytest.raises(jaxes.JaxesError, match="another action"):
        jaxes.export(random_agent(spaces, jaxes.MLP(())), tmp_path / "agent.onnx")
    assert not list(tmp_path.iterdir())
