from pathlib import Path

import jax
import jax.numpy as jnp
import mujoco
import numpy as np
import pytest

import jaxes
from tests.robots import SLIDER

KEY = jax.random.key(0)
CRAWLER = Path(__file__).parents[2] / "scripts" / "crawler.xml"


def position(data):
    return data.qpos[0]


def test_steps_are_mujocos_and_the_reward_is_its_terms_sum():
    def reward(data, action=None):
        return {"place": data.xpos[1, 0], "effort": -(action[0] ** 2)}

    env = jaxes.Robot(SLIDER, reward, done=lambda data: data.time > 0.03, reset_noise=0)
    model = mujoco.MjModel.from_xml_string(SLIDER)
    data, (state, _) = mujoco.MjData(model), env.reset(KEY)
    for time in (1, 2):
        after = env.step(KEY, state, jnp.array([0.5]))
        data.ctrl = 2  # three quarters of the way from -1 to 3
        mujoco.mj_step(model, data, nstep=2)
        np.testing.assert_allclose(after.obs, [*data.qpos, *data.qvel], rtol=1e-5)
        assert after.reward == pytest.approx(data.qpos[0] - 0.25)
        assert after.metrics["reward/effort"] == -0.25
        assert after.terminated == (time == 2)
        state = after.state


def test_episodes_start_near_the_keyframe():
    xml = SLIDER.replace("</mujoco>", '<keyframe><key qpos="5"/></keyframe></mujoco>')
    env = jaxes.Robot(xml, position, reset_noise=0.1)
    places = jax.vmap(env.reset)(jax.random.split(KEY, 200))[1][:, 0]
    assert 4.9 <= places.min() < 4.92
    assert 5.08 < places.max() <= 5.1


def test_a_free_robot_does_not_see_where_it_stands():
    assert jaxes.Robot(CRAWLER, position).observation_space.shape == (15 - 2 + 14,)


def test_each_episode_in_the_kernel_has_its_own_mass():
    def randomize(model, keys):
        mass = jax.vmap(lambda key: model.body_mass * jax.random.uniform(key, (), float, 1, 2))(
            keys
        )
        axes = jax.tree.map(lambda _: None, model).replace(body_mass=0)
        return model.replace(body_mass=mass), axes

    env = jaxes.Robot(SLIDER, position, reset_noise=0, randomize=randomize)

    def push(key):
        state, _ = env.reset(key)
        return env.step(key, state, jnp.ones(1)).obs[1], state.randomized[".body_mass"][1]

    speeds, masses = jaxes.fuse(push)(jax.random.split(KEY, 20))
    assert len(set(masses.tolist())) == 20
    np.testing.assert_allclose(speeds, 3 * 0.02 / masses, rtol=1e-5)


def test_a_randomiser_without_its_axes_is_refused():
    with pytest.raises(jaxes.JaxesError, match=r"give \(model, in_axes\)"):
        jaxes.Robot(SLIDER, position, randomize=lambda model, keys: model)


def test_a_robot_learns():
    env = jaxes.Robot(SLIDER, lambda data: data.qvel[0], max_steps=10, reset_noise=0)
    algo = jaxes.es(env, jaxes.MLP(hidden=()), population=16, sigma=0.3, learning_rate=0.3)
    assert algo.engine.name == "fused"
    agent = jaxes.train(algo, iterations=20, progress=False).agent
    full_throttle = 3 * 0.02 * sum(range(11))
    assert 0.9 * full_throttle < jaxes.evaluate(agent, env).return_mean <= 1.001 * full_throttle


@pytest.mark.parametrize(
    ("xml", "reward", "message"),
    [
        ("absent.xml", position, "absent.xml"),
        (SLIDER.replace("<motor", "<moter"), position, "moter"),
        ("<mujoco/>", position, "no actuator"),
        (SLIDER.replace("<option", '<option solver="PGS"'), position, "MJX cannot.*PGS"),
        (SLIDER, 1.0, "reward must be a function"),
        (SLIDER, lambda data: data.xpos, r"reward must be one number.*\(2, 3\)"),
    ],
)
def test_mistakes_are_named(xml, reward, message):
    with pytest.raises(jaxes.JaxesError, match=message):
        jaxes.Robot(xml, reward)
