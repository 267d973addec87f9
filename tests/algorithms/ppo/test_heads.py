"""One network for the policy and the value, and a spread that depends on the observation."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from flax import nnx

import jaxes
from jaxes.algorithms.ppo.heads import apply_with_features
from jaxes.policies import Policy
from tests.algorithms.ppo.probes import Probe, after, run, small_ppo

LINE = jaxes.Box(-np.inf, np.inf, (1,))


def test_the_heads_learn_the_known_values_and_spreads():
    # With a cost of c a^2 and an entropy weight w, the best spread is sqrt(w / 2c), and the
    # cost of it is w / 2.
    env = Probe(
        reward=lambda state, action: (
            jnp.where(state.cue > 0, 1, -1) - jnp.where(state.cue > 0, 4, 0.25) * action[0] ** 2
        ),
        observe=lambda state: jnp.stack([0, jnp.sign(state.cue)]),
        terminates=after(1),
        action_space=LINE,
    )
    raw = {"normalize_rewards": False, "normalize_advantages": False, "max_grad_norm": 0}
    rates = {"learning_rate": 0.01, "learning_rate_decay": 0.02, "decay_iterations": 400}
    algo = small_ppo(
        env, shared_network=True, std_from_obs=True, entropy_weight=0.5, **raw, **rates
    )
    state, _ = run(algo, 400)
    networks = algo.learner.networks
    apply = lambda obs: networks.apply(state.weights, state.stats, obs, networks.initial_carry())
    _, log_std, values, _ = jax.jit(jax.vmap(apply))(np.float32([[0, -1], [0, 1]]))
    np.testing.assert_allclose(np.exp(log_std).ravel(), [1, 0.25], rtol=0.1)
    np.testing.assert_allclose(values, [-1.25, 0.75], atol=0.05)
    assert sum(x.size for x in jax.tree.leaves(state.weights)) == networks.size == 48 + 3 * 17


def test_the_features_are_the_inputs_of_the_last_layer_of_any_module():
    env, obs = Probe(action_space=LINE), jnp.ones(2)
    layers = nnx.Linear(2, 3, rngs=nnx.Rngs(0)), jnp.tanh, nnx.Linear(3, 1, rngs=nnx.Rngs(1))

    def features_and_carry(module):
        policy = Policy(env, module)
        params = policy.init(jax.random.key(0))
        return apply_with_features(policy, params, None, obs, policy.initial_carry())[:0:-1]

    features, _ = features_and_carry(nnx.Sequential(*layers))
    np.testing.assert_allclose(features, jnp.tanh(layers[0](obs)), rtol=1e-6)
    np.testing.assert_array_equal(*jax.jit(lambda: features_and_carry(jaxes.GRU(hidden=(3,))))())


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"shared_network": True, "critic": jaxes.MLP()}, "it or shared_network"),
        ({"shared_network": True, "critic_hidden": (4,)}, "has no critic_hidden"),
        ({"std_from_obs": True}, "no continuous actions"),
        ({"shared_network": True, "policy": nnx.Sequential(jnp.tanh)}, "has none"),
    ],
)
def test_mistakes(settings, message):
    with pytest.raises(jaxes.JaxesError, match=message):
        small_ppo(Probe(), **settings)
