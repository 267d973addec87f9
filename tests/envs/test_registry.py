import subprocess
import sys

import pytest

import jaxes
from jaxes.envs import resolve_name


def test_a_bare_name_finds_its_family():
    assert resolve_name("CartPole-v1") == "gymnax:CartPole-v1"
    assert resolve_name("ant") == resolve_name("brax:ant") == "brax:ant"


@pytest.mark.parametrize(
    ("source", "args", "message"),
    [
        ("cartpole", {}, "did you mean 'CartPole-v1'"),
        ("brax:Ant", {}, "did you mean 'brax:ant'"),
        ("gymnax:hopper", {}, "did you mean 'brax:hopper'"),
        ("qqqq", {}, "jaxes list"),
        (3, {}, "cannot make an environment from a int"),
        ("CartPole-v1", {"gravty": 1}, "did you mean 'gravity'"),
        ("CartPole-v1", {"gravity": "high"}, "must be a number"),
        ("CartPole-v1", {"max_steps_in_episode": 0}, "at least 1"),
        ("ant", {"terminate_when_unhealthy": "no"}, "true or false"),
        ("ant", {"healthy_rewad": 0}, "did you mean 'healthy_reward'"),
        ("ant", {"healthy_z_range": 3}, "must be like"),
        ("ant", {"backend": "sprung"}, "did you mean 'spring'"),
        ("fast", {"n_frames": 4}, "n_frames has no effect"),
        ("ant", {"contact_cost_weight": 1.0}, "no effect.*ctrl_cost_weight"),
        ("ant", {"use_contact_forces": True}, "not implemented"),
        ("swimmer", {"backend": "spring"}, "generalized"),
    ],
)
def test_a_mistake_names_the_fix(source, args, message):
    with pytest.raises(jaxes.JaxesError, match=message):
        jaxes.make_env(source, **args)


def test_loading_brax_is_silent(tmp_path):
    code = "import jaxes; jaxes.make_env('halfcheetah')"
    done = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, cwd=tmp_path
    )
    assert (done.returncode, done.stdout, done.stderr) == (0, "", "")
    assert not list(tmp_path.iterdir())
