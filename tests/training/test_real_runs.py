"""The loop with the real algorithms, and with the user's own objects."""

import shutil

import flax.linen as nn
import gymnax
import jax
import numpy as np
import optax
import pytest

import jaxes
from jaxes.storage.folder import RunFolder
from jaxes.training.from_config import build_algorithm
from tests.scripted import bits, rows

TINY = jaxes.MLP(hidden=(4,))


class Own(nn.Module):
    @nn.compact
    def __call__(self, obs):
        return nn.Dense(2)(obs)


@pytest.mark.parametrize(
    "build",
    [
        lambda env: jaxes.ppo(env, TINY, num_envs=4, unroll=8, minibatches=2, engine="vmap"),
        lambda env: jaxes.es(env, TINY, "cma-es", population=6),
    ],
    ids=["ppo", "cma-es"],
)
def test_a_run_resumed_from_its_folder_alone_has_the_same_bits(tmp_path, build):
    algo = build(jaxes.make_env("Pendulum-v1", g=5.0, max_steps_in_episode=12))
    jaxes.train(algo, 9, tmp_path / "whole", eval_every=2, seed=3, checkpoint_seconds=0)
    shutil.copytree(tmp_path / "whole", tmp_path / "cut")
    shutil.rmtree(max(tmp_path.glob("cut/checkpoints/*")))
    assert bits(tmp_path / "cut")[0].iteration < 9
    jaxes.resume(tmp_path / "cut")
    assert rows(tmp_path / "cut") == rows(tmp_path / "whole")
    assert bits(tmp_path / "cut") == bits(tmp_path / "whole")


def test_train_is_the_jitted_step_and_a_loaded_agent_scores_as_it_did(tmp_path):
    algo = jaxes.es("Pendulum-v1", TINY, population=8, max_steps=20, tuned=False)
    result = jaxes.train(algo, 4, tmp_path, seed=2)
    step, state = jax.jit(algo.step), algo.init(jax.random.key(2))
    for row in rows(tmp_path):
        state, metrics = step(state)
        assert row["return_mean"] == pytest.approx(float(metrics["return_mean"]), rel=1e-4)

    loaded = jaxes.load(tmp_path)
    assert loaded.stats.samples[0] == 4 * 8 * 20
    scores = [jaxes.evaluate(agent, algo.env, 32) for agent in (result.agent, loaded)]
    np.testing.assert_array_equal(scores[0].returns, scores[1].returns)
    # The episodes that picked the agent are not those that score it.
    assert scores[0].return_mean != pytest.approx(result.eval_return, rel=1e-3)

    with pytest.raises(jaxes.JaxesError, match=r"does not fit.*\(4,\) there and \(5,\) here"):
        jaxes.load(tmp_path, policy=jaxes.MLP(hidden=(5,)))
    with pytest.raises(jaxes.JaxesError, match=r"the run has sigma = 0\.05, not 0\.3"):
        jaxes.resume(tmp_path, jaxes.es("Pendulum-v1", TINY, population=8, max_steps=20, sigma=0.3))


def test_objects_of_your_own_are_asked_for_again(tmp_path):
    env = gymnax.make("CartPole-v1")
    algo = jaxes.es(env, Own(), population=4, sigma=lambda n: 0.1, optimizer=optax.sgd(0.1))
    result = jaxes.train(algo, 2, tmp_path)
    config = RunFolder(tmp_path).config
    assert set(config.setup.custom) == {"env", "policy", "sigma", "optimizer"}
    with pytest.raises(jaxes.JaxesError, match="policy="):
        jaxes.load(tmp_path)
    with pytest.raises(jaxes.JaxesError, match="in Python"):
        build_algorithm(config)
    loaded = jaxes.load(tmp_path, policy=Own())
    jax.tree.map(np.testing.assert_array_equal, loaded.params, result.agent.params)
    assert jaxes.resume(tmp_path, algo, iterations=3).iteration == 3
