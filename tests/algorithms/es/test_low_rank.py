import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from jax.flatten_util import ravel_pytree

from jaxes import JaxesError
from jaxes.policies import GRU, MLP
from jaxes.policies.low_rank import Factors
from jaxes.rollouts import memory
from tests.algorithms.es.modules import MODULES
from tests.algorithms.es.probes import KEY, assert_trees_close, small_es

OBS = jnp.array([0.3, -1.2])


def asked(algo):
    """The search's state, its population, and each member's params as the rollout gets them."""
    population, state = algo.strategy.ask(KEY, algo.init(KEY).search)
    return state, population, algo.evaluator.policy.members(population.weights(slice(None)))


def written_out(shared, noise):
    add = lambda w, own: w + (own.a @ own.b.mT if isinstance(own, Factors) else own)
    return jax.tree.map(add, shared, noise)


def flat_steps(state, members):
    return jax.vmap(lambda params: ravel_pytree(params)[0])(written_out(*members)) - state.mean


@pytest.mark.parametrize("module", [*MODULES, GRU])
def test_it_equals_a_forward_pass_with_the_weights_written_out(module):
    algo = small_es(policy=module(), rank=2, sigma=0.3, population=4)
    carry = jax.tree.map(lambda x: x + 0.5, algo.policy.initial_carry())

    def both():
        members = asked(algo)[2]
        factored = jax.vmap(lambda p: algo.evaluator.policy.apply(p, None, OBS, carry), [(None, 0)])
        dense = jax.vmap(lambda p: algo.policy.apply(p, None, OBS, carry))
        return factored(members), dense(written_out(*members))

    factored, dense = jax.jit(both)()
    assert_trees_close(factored, dense, atol=1e-5)
    assert dense[0].std(0).min() > 0.01


def test_steps_are_mirrored_of_the_given_rank_and_sigma_on_each_weight():
    algo = small_es(policy=MLP(hidden=(6, 6)), rank=2, sigma=0.3, population=4000)
    steps = jax.jit(lambda: flat_steps(*asked(algo)[::2]))()
    np.testing.assert_allclose(steps[0::2], -steps[1::2], atol=1e-6)
    np.testing.assert_allclose(steps.std(0), 0.3, rtol=0.12)
    square = algo.policy.unravel(steps[0])["params"]["Dense_1"]["kernel"]
    assert np.linalg.matrix_rank(square, tol=1e-4) == 2


@pytest.mark.parametrize("pairs_held", [100, 3])
def test_the_update_is_the_weighted_sum_of_the_written_out_steps(monkeypatch, pairs_held):
    monkeypatch.setattr(memory, "rows_that_fit", lambda _: pairs_held)
    algo = small_es(policy=MLP(hidden=(4,)), rank=3, sigma=0.5, optimizer=optax.sgd(1.0))
    ranks = np.random.default_rng(0).permutation(16) / 15 - 0.5

    def both():
        state, population, members = asked(algo)
        moved = algo.strategy.tell(KEY, state, population, jnp.asarray(ranks)).mean - state.mean
        return moved, ranks @ flat_steps(state, members) / (16 * 0.5**2)

    np.testing.assert_allclose(*jax.jit(both)(), atol=1e-5)


@pytest.mark.parametrize("module", [MLP(hidden=(64, 64)), GRU(hidden=(64, 64))], ids=["mlp", "gru"])
def test_no_member_has_a_copy_of_a_matrix(module):
    algo = small_es(policy=module, rank=1, population=256)
    largest = max(memory.temporary_bytes(algo.step, jax.eval_shape(algo.init, KEY)))
    assert largest < 256 * 64 * 64 * 4 / 3


def test_a_module_with_no_matrix_is_refused():
    with pytest.raises(JaxesError, match="no dense layer"):
        small_es(policy=nn.LayerNorm(), rank=1)
