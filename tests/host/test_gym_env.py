import importlib.util
import sys
import threading

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces
from hypothesis import given
from hypothesis import strategies as st

import jaxes
from jaxes.envs import resolve_name
from jaxes.host import spaces as conversion
from jaxes.settings.run import Setup
from jaxes.training.configure import with_tuned
from jaxes.training.from_config import build_env
from tests.host_envs import Walk

ONE = np.zeros(1, int)


def test_a_bare_name_reaches_gymnasium_last():
    assert resolve_name("LunarLander-v3") == "gym:LunarLander-v3"
    assert resolve_name("ALE/Pong-v5") == "gym:ALE/Pong-v5"
    assert resolve_name("CartPole-v1") == "gymnax:CartPole-v1"


@pytest.mark.parametrize(
    ("source", "args", "message"),
    [
        ("gym:BipedalWalker-v2", {}, "retired; its successor is 'gym:BipedalWalker-v3'"),
        ("LunarLander-v2", {}, "successor is 'gym:LunarLander-v3'"),
        ("gym:LunarLandr-v3", {}, "did you mean 'gym:LunarLander-v3'"),
        ("envpool:LunarLandr-v3", {}, "did you mean 'envpool:LunarLander-v3'"),
        ("gym:os:Walk-v0", {}, "unknown environment"),
        ("gym:LunarLander-v3", {"gravty": -5}, "did you mean 'gravity'"),
        ("gym:LunarLander-v3", {"gravity": 50}, "cannot make LunarLander-v3: .*between -12 and 0"),
        ("gym:LunarLander-v3", {"workers": 0}, "workers must be"),
        ("gym:LunarLander-v3", {"hang_seconds": 0}, "hang_seconds must be"),
        ("gym:Breakout-v0", {"obs_type": "grey"}, "obs_type"),
        ("gym:Breakout-v0", {"stak": 2}, "did you mean 'stack'"),
        ("gym:Breakout-v0", {"frameskip": (5, 2)}, "a range such as"),
        ("envpool:LunarLander-v3", {"num_envs": 2}, "unknown .* argument 'num_envs'"),
        (Walk(), {}, "pass a function"),
        (lambda: 3, {}, "returns a int, not one gymnasium environment"),
    ],
)
def test_a_mistake_names_the_fix(source, args, message):
    with pytest.raises(jaxes.JaxesError, match=message):
        jaxes.make_env(source, **args)


def test_a_missing_extra_gives_the_install_command(monkeypatch):
    for name in list(sys.modules):
        if name.startswith(("gymnasium.envs.box2d", "jaxes.host.envpool_env")):
            monkeypatch.delitem(sys.modules, name)
    monkeypatch.setitem(sys.modules, "Box2D", None)
    monkeypatch.delitem(gymnasium.registry, "ALE/Pong-v5", raising=False)
    find = importlib.util.find_spec
    monkeypatch.setattr(
        importlib.util, "find_spec", lambda n: None if n in ("ale_py", "envpool") else find(n)
    )
    for name, extra in [
        ("gym:LunarLander-v3", "gym"),
        ("ALE/Pong-v5", "atari"),
        ("envpool:A", "envpool"),
    ]:
        with pytest.raises(jaxes.JaxesError, match=rf"pip install 'jaxes\[{extra}\]'"):
            jaxes.make_env(name)


def test_what_cannot_reach_a_worker_or_a_kernel_is_refused():
    lock = threading.Lock()
    with pytest.raises(jaxes.JaxesError, match="cannot be sent to the workers"):
        jaxes.make_env(lambda: lock and Walk())
    with pytest.raises(jaxes.JaxesError, match="cannot be fused"):
        jaxes.es(Walk, engine="fused")


@pytest.mark.parametrize("name", ["gym:BipedalWalker-v3", "envpool:BipedalWalker-v3"])
def test_an_episode_depends_on_nothing_that_came_before_it_or_plays_beside_it(name):
    env = jaxes.make_env(name)
    actions = np.random.default_rng(0).uniform(-1, 1, (120, 4)).astype(np.float32)

    def last_observations(simulators, slots, seeds):
        last, live = np.zeros((len(slots), 24)), np.arange(len(slots))
        simulators.reset(slots, seeds)
        for action in actions:
            after = simulators.step(slots[live], np.tile(action, (len(live), 1)))
            last[live], live = after.obs[0], live[~after.terminated]
            if not len(live):
                break
        return last

    used, seeds = env.simulators(1600), np.arange(20)
    in_turn = np.concatenate([last_observations(used, ONE, seed[None]) for seed in seeds])
    together = last_observations(env.simulators(1600), seeds[::-1], seeds)
    np.testing.assert_array_equal(in_turn, together)
    assert len(np.unique(together, axis=0)) == 20


def test_max_steps_replaces_the_limit_inside_the_users_function():
    env = jaxes.make_env(lambda: gymnasium.make("Pendulum-v1", max_episode_steps=3))
    assert env.max_steps == 3
    simulators = env.simulators(5)
    simulators.reset(ONE, ONE)
    truncated = [simulators.step(ONE, np.zeros((1, 1))).truncated[0] for _ in range(5)]
    assert truncated == [False] * 4 + [True]


@pytest.mark.parametrize(
    "space",
    [
        spaces.Box(-2, 3, (2, 2), np.float64),
        spaces.MultiDiscrete([3, 4], start=[-1, 2]),
        spaces.MultiBinary(3),
        spaces.Dict(b=spaces.Discrete(3, start=1), a=spaces.Tuple([spaces.Box(0, 1, (2,))])),
    ],
)
@given(share=st.floats(0, 1))
def test_every_action_of_ours_is_one_of_the_simulators(space, share):
    box = conversion.action_space(space)
    ours = (box.low + share * (box.high - box.low)).astype(box.dtype)
    (action,) = conversion.to_actions(space, ours[None])
    assert space.contains(action)


@pytest.mark.parametrize("algo", ["openai-es", "cma-es", "pgpe", "ppo"])
def test_tuned_settings_suit_the_observations(algo):
    def policy(name, **given):
        setup = with_tuned({"env": name, "algo": algo, **given}, name).setup
        return setup.policy, setup.strides is not None

    assert policy("gym:Breakout-v0") == policy("envpool:Pong-v5") == ("conv", True)
    assert policy("gym:Breakout-v0", policy="convgru") == ("convgru", True)
    assert policy("gym:Breakout-v0", env_args={"obs_type": "ram"}) == ("mlp", False)
    assert policy("gym:CartPole-v0") == ("mlp", False)


@pytest.mark.parametrize("name", ["Play2048-v1", "BabyAI-GoToObj-v0", "Sudoku-v0", "FrozenLake-v1"])
def test_envpool_observations_fit_their_space(name):
    env = jaxes.make_env(f"envpool:{name}")
    simulators, slots = env.simulators(env.max_steps), np.arange(2)
    simulators.reset(slots, slots)
    obs = simulators.step(slots, conversion.blank(env.action_space, 2)[0]).obs
    assert [x.shape for x in obs] == [x.shape for x in conversion.blank(env.observation_space, 2)]


def test_a_typed_name_imports_its_module_and_a_stored_one_never_does(tmp_path, monkeypatch):
    register = "import gymnasium; gymnasium.register('Mine-v0', 'tests.host_envs:Walk')"
    (tmp_path / "my_walks.py").write_text(register)
    monkeypatch.syspath_prepend(tmp_path)
    with pytest.raises(jaxes.JaxesError, match="unknown environment"):
        build_env(Setup(env="gym:my_walks:Mine-v0"))
    assert "my_walks" not in sys.modules
    assert jaxes.make_env("gym:my_walks:Mine-v0").name == "gym:Mine-v0"
    del gymnasium.registry["Mine-v0"], sys.modules["my_walks"]
    with pytest.raises(jaxes.JaxesError, match="cannot import no_walks"):
        jaxes.make_env("gym:no_walks:Mine-v0")
