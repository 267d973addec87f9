"""What the author of an `Env` is told, and what is let through."""

import gymnasium
import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxes
from jaxes import Box, Discrete, Transition

PAIR = Box(-1, 1, (2,))


def parts(**changes):
    sound = {
        "reset": lambda key: ({"x": jnp.zeros(2)}, jnp.zeros(2)),
        "step": stepping(),
        "observation_space": PAIR,
        "action_space": PAIR,
        "max_steps": 4,
    }
    return {name: part for name, part in (sound | changes).items() if part is not None}


def stepping(**changes):
    return lambda key, state, a: Transition({"x": a}, a, a.sum(), False)._replace(**changes)


def branching(key, state, action):
    return stepping()(key, state, action if action[0] > 0 else -action)


WRONG_FORM = {
    "no method reset": parts(reset=None),
    "no method step": parts(step=None),
    "no max_steps": parts(max_steps=None),
    "no action_space": parts(action_space=None),
    "max_steps must be a whole number": parts(max_steps=0.5),
    "not a gymnasium.spaces": parts(action_space=gymnasium.spaces.Discrete(2)),
    r"\(state, obs\), not an array": parts(reset=lambda key: jnp.zeros(2)),
    "reset gives obs as a dict": parts(reset=lambda key: (jnp.zeros(2), {"x": jnp.zeros(2)})),
    "reset failed.*takes 0 positional": parts(reset=lambda: None),
    "Transition.*not a tuple of 4": parts(step=lambda key, state, a: (state, a, 0.0, False)),
    r"step failed \(test_check.py, line \d+\): TracerBool": parts(step=branching),
    r"step gives obs of shape \(3,\).*\(2,\)": parts(step=stepping(obs=jnp.zeros(3))),
    r"no obs\['goal'\]": parts(observation_space={"goal": PAIR}),
    r"state\['x'\] is float32 of shape \(2,\) after reset but float32 of shape \(3,\)": parts(
        step=stepping(state={"x": jnp.zeros(3)})
    ),
    "but int32 of shape": parts(step=stepping(state={"x": jnp.zeros(2, int)})),
    r"state\['y'\] is absent": parts(step=stepping(state={"x": jnp.zeros(2), "y": 1})),
    r"reward as float32 of shape \(1,\)": parts(step=stepping(reward=jnp.ones(1))),
    "terminated as float32.*one bool": parts(step=stepping(terminated=1.0)),
    "metrics as": parts(step=stepping(metrics=1.0)),
}


@pytest.mark.parametrize("message", WRONG_FORM)
def test_a_wrong_form_is_named_before_anything_is_built(message):
    with pytest.raises(jaxes.JaxesError, match=message) as caught:
        jaxes.es(jaxes.Env(**WRONG_FORM[message]))
    assert "\n" not in str(caught.value)


def test_wrong_values_are_found_by_playing_but_not_after_the_end():
    def drifting(reward=lambda x: 0.0, ends=lambda x: False):
        def step(key, state, action):
            x = state["x"] + 0.375
            return Transition({"x": x}, x, reward(x[0]), ends(x[0]))

        return jaxes.Env(**parts(step=step))

    with pytest.raises(jaxes.JaxesError, match=r"obs holds 1\.125 after 3 random steps"):
        jaxes.check_env(drifting())
    with pytest.raises(jaxes.JaxesError, match="reward holds nan after 2 random steps"):
        jaxes.check_env(drifting(reward=lambda x: jnp.log(0.5 - x)))
    jaxes.check_env(drifting(ends=lambda x: x > 0.5))


class Casual(jaxes.Env):
    """Python numbers and flags wherever they can stand. Each step pays 1."""

    observation_space, action_space, max_steps = Discrete(2), Discrete(2), 3

    def reset(self, key):
        return {"paid": 0, "time": 0}, jnp.int32(0)

    def step(self, key, state, action):
        return Transition(
            {"paid": state["paid"] + 0.5, "time": state["time"] + 1}, action, 1, False
        )

    def render(self, state):
        return np.full((16, 16, 3), 50 * state["time"], np.uint8)


@pytest.mark.parametrize("engine", ["fused", "vmap"])
def test_python_numbers_and_flags_are_let_through(engine):
    small = {"policy": jaxes.MLP(hidden=()), "engine": engine}
    ppo = jaxes.ppo(Casual(), num_envs=2, unroll=4, epochs=1, minibatches=1, **small)
    for algo in (jaxes.es(Casual(), population=2, **small), ppo):
        metrics = jax.jit(lambda key, algo=algo: algo.step(algo.init(key))[1])(jax.random.key(0))
        assert metrics["return_mean"] == 3


def test_its_own_pictures_make_the_video(tmp_path):
    from PIL import Image, ImageSequence

    agent = jaxes.Agent.from_params(Casual(), jaxes.MLP(hidden=()), jnp.zeros(6))
    with Image.open(jaxes.render(agent, Casual(), tmp_path / "a.gif", width=16).path) as video:
        shades = [frame.convert("L").getpixel((8, 8)) for frame in ImageSequence.Iterator(video)]
    assert shades == [0, 50, 100, 150]
