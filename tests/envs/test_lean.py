import jax
import jax.numpy as jnp
import numpy as np
from jax.interpreters.partial_eval import dce_jaxpr
from jax.sharding import Mesh

import jaxes
from jaxes.envs import Box, Env, Transition
from jaxes.envs.lean import Lean
from jaxes.envs.protocol import blank_action
from jaxes.sharding.devices import varying_like


class Relay(Env):
    """`far` reaches the observation only two steps later, and `odometer` never does."""

    family, name, max_steps = "test", "test:Relay", 9
    observation_space = action_space = Box(-1, 1, ())

    def reset(self, key):
        return dict.fromkeys(("far", "middle", "near", "odometer"), jnp.ones(())), jnp.zeros(())

    def step(self, key, state, action):
        after = {"far": action, "middle": state["far"], "near": state["middle"]}
        after["odometer"] = state["odometer"] + state["near"]
        no = jnp.bool_(False)
        return Transition(after, state["near"], action, no, no, {"walked": after["odometer"]})

    def with_max_steps(self, max_steps):
        return self


def outcomes(env):
    def step(state, key):
        after = env.step(key, state, blank_action(env) + jax.random.uniform(key))
        return after.state, after[1:5]

    key = jax.random.key(0)
    return jax.jit(lambda: jax.lax.scan(step, env.reset(key)[0], jax.random.split(key, 6))[1])()


def test_a_field_is_kept_however_late_it_matters():
    lean = Lean(Relay())
    state = lean.fill(lean.reset(jax.random.key(0))[0])
    assert state == {"far": 1, "middle": 1, "near": 1, "odometer": 0}
    np.testing.assert_equal(*jax.device_get((outcomes(lean), outcomes(Relay()))))


def test_metrics_keep_their_fields_only_on_request():
    key = jax.random.key(0)
    for metrics, fields, reported in ((False, 3, {}), (True, 4, {"walked": 2})):
        lean = Lean(Relay(), metrics)
        after = lean.step(key, lean.reset(key)[0], jnp.zeros(()))
        assert (len(after.state), after.metrics) == (fields, reported)


def test_brax_plays_the_same_with_fewer_fields():
    env = jaxes.make_env("brax:inverted_pendulum")
    lean, key = Lean(env), jax.random.key(0)
    kept, whole = (jax.tree.leaves(jax.eval_shape(e.reset, key)[0]) for e in (lean, env))
    assert len(kept) < len(whole)
    for ours, stock in zip(outcomes(lean), outcomes(env), strict=True):
        np.testing.assert_allclose(ours, stock, atol=1e-5)


def test_brax_steps_inside_the_users_shard_map():
    lean, mesh = Lean(jaxes.make_env("brax:inverted_pendulum")), Mesh(jax.devices()[:1], "d")

    def step(key):
        state, _ = varying_like(key, lean.reset(key))
        return lean.step(key, state, blank_action(lean)).obs

    sharded = jax.shard_map(jax.vmap(step), mesh=mesh, in_specs=jax.P("d"), out_specs=jax.P("d"))
    assert jax.eval_shape(sharded, jax.random.split(jax.random.key(0), 2)).shape == (2, 4)


def test_jaxs_undocumented_dce_jaxpr_still_says_which_inputs_are_read():
    jaxpr = jax.make_jaxpr(lambda x, y: (x + 1, y + 1))(0.0, 0.0).jaxpr
    assert dce_jaxpr(jaxpr, [False, True])[1] == [False, True]
