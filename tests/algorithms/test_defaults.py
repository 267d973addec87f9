"""Python fills in what the command does."""

import gymnax
import optax
import pytest

import jaxes
from jaxes.storage.folder import RunFolder
from jaxes.training.configure import tuned_loop, with_tuned
from jaxes.training.from_config import as_started_from, build_algorithm, describe


def build(env, algo, policy=None, **given):
    if algo == "ppo":
        return jaxes.ppo(env, policy, engine="vmap", **given)
    return jaxes.es(env, policy, algo, engine="vmap", **given)


@pytest.mark.parametrize(
    ("env", "algo", "given"),
    [
        ("gymnax:Pendulum-v1", "openai-es", {}),
        ("gymnax:Pendulum-v1", "simple-ga", {"mutation": "sm-g-sum", "policy": "gru"}),
        ("gymnax:Breakout-MinAtar", "openai-es", {"population": 8}),
        ("gymnax:CartPole-v1", "ppo", {"max_steps": 9}),
    ],
)
def test_python_and_the_command_make_the_same_run(env, algo, given):
    config = with_tuned(given | {"algo": algo, "engine": "vmap"}, env)
    python = build(env, algo, **given)
    expected = describe(build_algorithm(config), config.loop, None, ())
    assert describe(python, tuned_loop(python, {}), None, ()) == expected
    assert expected.algorithm.items() >= config.algorithm.items()


def test_tuning_can_be_turned_off():
    algo = build("Pendulum-v1", "openai-es", tuned=False)
    assert (algo.settings.sigma, algo.policy.module.hidden) == (0.05, (32, 32))
    assert tuned_loop(algo, {}).iterations == 100


def test_a_budget_replaces_the_tuned_length_and_target():
    loop = with_tuned({"algo": "cma-es", "env_steps": 50}, "gym:LunarLander-v3").loop
    assert (loop.iterations, loop.env_steps, loop.target_return) == (None, 50, None)


@pytest.mark.parametrize("algo", ["openai-es", "ppo"])
def test_an_optimizer_or_a_schedule_of_your_own_gets_no_tuned_decay(algo):
    for own in ({"optimizer": optax.sgd(0.1)}, {"learning_rate": optax.constant_schedule(0.1)}):
        assert build("CartPole-v1", algo, **own).settings.learning_rate_decay == 1


def test_a_run_of_your_own_objects_resumes_with_its_settings_whatever_is_tuned_now(tmp_path):
    env = gymnax.make("Pendulum-v1")
    old = build(env, "openai-es", population=4, max_steps=3, tuned=False)
    jaxes.train(old, 1, tmp_path, progress=False)
    new = build(env, "openai-es", population=4)
    assert new.settings != old.settings and new.policy.size != old.policy.size
    assert jaxes.resume(tmp_path, new, iterations=2, progress=False).env_steps == 2 * 4 * 3
    # A new run from its agent takes over the network, as the command's does, and no more.
    started = as_started_from(new, RunFolder(tmp_path).config)
    assert (started.policy.module, started.settings) == (old.policy.module, new.settings)
