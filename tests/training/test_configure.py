import pytest

from jaxes.envs.registry import env_names
from jaxes.settings.ppo import PPOSettings
from jaxes.training.configure import with_tuned


def tuned(env="gymnax:Pendulum-v1", **given):
    return with_tuned(given, env)


def test_an_environments_rule_overrides_its_familys_and_the_user_overrides_both():
    assert tuned("gymnax:Acrobot-v1").algorithm["sigma"] == 0.5
    assert tuned().algorithm["sigma"] == 0.6
    assert tuned(sigma=0.1).algorithm["sigma"] == 0.1
    assert tuned(iterations=5).algorithm["decay_iterations"] == 200


def test_a_strategy_gets_no_setting_that_it_lacks_and_a_mutation_its_own_sigma():
    assert tuned("brax:ant", algo="cma-es").algorithm == {"sigma": 0.05}
    assert tuned("gym:Pendulum-v1", mutation="sm-r").algorithm["sigma"] == 0.5


def test_tuned_widths_belong_to_the_tuned_policy():
    assert tuned(policy="mlp").setup.hidden == (32,)
    assert tuned(policy="gru").setup.hidden is None
    assert tuned("gym:Pendulum-v1", policy="gru").setup.hidden == (16,)


def test_a_tuned_level_for_restarts_holds_only_for_the_tuned_task():
    assert tuned(iterations=9).algorithm["restart_below"] == -300
    assert tuned(restart_below=None).algorithm["restart_below"] is None
    assert "restart_below" not in tuned(env_args={"g": 20}).algorithm


def test_a_tuned_target_holds_only_for_the_tuned_job():
    assert tuned("gym:LunarLander-v3", algo="cma-es", seed=3).loop.target_return == 240
    for change in ({"iterations": 9}, {"max_steps": 9}, {"target_return": None}):
        assert tuned("gym:LunarLander-v3", algo="cma-es", **change).loop.target_return is None


@pytest.mark.parametrize("family", ["gymnax", "brax"])
def test_ppos_tuned_settings_decay_over_the_run_and_suit_recurrent_policies(family):
    for name in env_names([family]):
        config = tuned(name, algo="ppo")
        settings = PPOSettings(**config.algorithm)
        assert settings.decay_iterations == config.loop.iterations, name
        assert settings.num_envs % settings.minibatches == 0, name
