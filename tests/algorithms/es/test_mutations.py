import dataclasses
import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.flatten_util import ravel_pytree

from jaxes.algorithms.es.mutations import MUTATIONS, SafeMutation, layer_numbers
from jaxes.algorithms.es.reference import Reference
from jaxes.policies import GRU, MLP, Policy
from jaxes.rollouts import memory
from tests.algorithms.es.probes import AIMING, KEY, small_es

SIGMA = 0.05


class Case:
    """A small network, and its outputs on the live reference steps, computed by a plain loop."""

    def __init__(self, module, lengths):
        self.policy, self.lengths = Policy(AIMING, module), lengths
        random = np.random.default_rng(0)
        self.weights, self.unravel = ravel_pytree(jax.jit(self.policy.init)(KEY))
        self.noise = np.float32(random.normal(size=(6, self.policy.size)))
        self.obs = np.float32(random.normal(size=(len(lengths), max(lengths), 2)))
        self.obs[..., 1] = 0  # so that some weights have no effect at all
        self.carries = jax.tree.map(
            lambda x: np.float32(random.normal(size=(len(lengths), *x.shape))),
            self.policy.initial_carry(),
        )
        live = np.arange(max(lengths)) < np.array(lengths)[:, None]
        self.reference = Reference(self.obs, self.carries, live)
        self.outputs = jax.jit(self._outputs)

    def _outputs(self, weights):
        rows = []
        for sequence, length in enumerate(self.lengths):
            carry = jax.tree.map(lambda x, at=sequence: x[at], self.carries)
            for obs in self.obs[sequence, :length]:
                row, carry = self.policy.apply(self.unravel(weights), None, obs, carry)
                rows.append(row)
        return jnp.stack(rows)

    @functools.cached_property
    def jacobian(self):
        return np.asarray(jax.jit(jax.jacfwd(self._outputs))(self.weights))

    def change(self, step):
        moved = self.outputs(self.weights + step) - self.outputs(self.weights)
        return np.linalg.norm(moved, axis=1).mean()

    def mutation(self, name):
        return SafeMutation(name, 7, self.policy, None, self.reference)

    def steps(self, name, sigma=SIGMA):
        return jax.jit(self.mutation(name))(self.weights, self.noise, sigma)

    def divided(self, sensitivity):
        used = np.where(sensitivity == 0, 1, np.maximum(sensitivity, 0.01))
        return np.clip(SIGMA * self.noise / used, -3, 3)


@pytest.fixture(scope="module")
def mlp():
    return Case(MLP(hidden=(3,)), [1] * 4)


@pytest.fixture(scope="module")
def gru():
    return Case(GRU(hidden=(2,)), [3, 1])


@pytest.fixture(params=["mlp", "gru"])
def case(request):
    return request.getfixturevalue(request.param)


@pytest.mark.parametrize(("name", "of"), [("sm-g-sum", np.positive), ("sm-g-abs", np.abs)])
def test_first_order_steps_follow_the_explicit_jacobian(case, name, of):
    sensitivity = np.sqrt((of(case.jacobian).mean(0) ** 2).sum(0))
    assert (sensitivity == 0).any()
    np.testing.assert_allclose(case.steps(name), case.divided(sensitivity), rtol=1e-3)


def test_second_order_steps_follow_the_explicit_hessian(case):
    before = case.outputs(case.weights)
    divergence = lambda weights: ((case._outputs(weights) - before) ** 2).sum(1).mean()
    hessian = jax.jit(jax.jacfwd(jax.jacfwd(divergence)))(case.weights)
    directions = case.noise / np.linalg.norm(case.noise, axis=1, keepdims=True)
    expected = case.divided(np.sqrt(np.abs(directions @ hessian)))
    np.testing.assert_allclose(case.steps("sm-g-so"), expected, rtol=5e-3)


def test_a_tiny_sensitivity_counts_as_a_hundredth_and_steps_stop_at_three(mlp):
    faint = dataclasses.replace(
        mlp.mutation("sm-g-abs"), reference=mlp.reference._replace(obs=1e-5 * mlp.obs)
    )
    steps = mlp.unravel(jax.jit(faint)(mlp.weights, jnp.ones((1, mlp.policy.size)), 0.02)[0])
    np.testing.assert_allclose(steps["params"]["Dense_0"]["kernel"], [[2] * 3, [0.02] * 3])
    assert np.abs(jax.jit(faint)(mlp.weights, mlp.noise, 1.0)).max() == 3


@pytest.mark.parametrize("name", ["sm-r", "sm-r-layer"])
def test_the_line_search_hits_its_target(case, name):
    mutate = jax.jit(case.mutation(name))
    for sigma in (0.003, 0.1, 0.5):
        changes = [case.change(step) for step in mutate(case.weights, case.noise, sigma)]
        np.testing.assert_allclose(changes, sigma, rtol=0.01)


def test_an_unreachable_target_gives_a_finite_step(mlp):
    assert np.abs(mlp.steps("sm-r", sigma=1e4)).max() <= 3


def test_the_line_search_compares_outputs_at_full_precision(mlp):
    mutate = SafeMutation("sm-r", 2, mlp.policy, None, mlp.reference)
    with jax.default_matmul_precision("tensorfloat32"):
        program = str(jax.make_jaxpr(lambda w: mutate(w, mlp.noise, SIGMA))(mlp.weights))
    assert program.count("dot_general") == program.count("(Precision.HIGHEST,") > 0


def test_sm_r_keeps_the_direction(mlp):
    scales = mlp.steps("sm-r") / mlp.noise
    np.testing.assert_allclose(scales / scales[:, :1], 1, rtol=1e-5)


def test_sm_r_layer_gives_each_layer_an_equal_share(mlp):
    layers = layer_numbers(mlp.policy.param_shapes)
    np.testing.assert_array_equal(np.bincount(layers), [2 * 3 + 3, 3 * 2 + 2])
    for step in mlp.steps("sm-r-layer", sigma=0.003):
        first, second = (mlp.change(np.where(layers == n, step, 0)) for n in (0, 1))
        assert first == pytest.approx(second, rel=0.03)


@pytest.mark.parametrize("name", MUTATIONS)
def test_duplicating_the_references_changes_nothing(mlp, name):
    twice = jax.tree.map(lambda x: np.concatenate([x, x]), mlp.reference)
    doubled = jax.jit(dataclasses.replace(mlp.mutation(name), reference=twice))
    np.testing.assert_allclose(doubled(mlp.weights, mlp.noise, SIGMA), mlp.steps(name), rtol=1e-3)


def test_each_parent_is_measured_alone_even_in_chunks(mlp, monkeypatch):
    parents = mlp.weights * jnp.arange(1.0, 7.0)[:, None]
    mutate = jax.jit(mlp.mutation("sm-g-sum"))
    alone = [
        mutate(parent, row[None], SIGMA)[0] for parent, row in zip(parents, mlp.noise, strict=True)
    ]
    monkeypatch.setattr(memory, "rows_that_fit", lambda _: 4)
    np.testing.assert_allclose(mutate(parents, mlp.noise, SIGMA), np.array(alone), rtol=1e-3)


def test_a_genetic_algorithms_children_are_one_safe_step_from_their_parent():
    algo = small_es(policy=MLP(hidden=(3,)), strategy="simple-ga", mutation="sm-r", sigma=0.2)

    def changes():
        state = algo.init(KEY)
        mutate, parent = algo._mutation(state), algo.strategy.solution(state.search)
        population, _ = algo.strategy.ask(KEY, state.search, mutate)
        moved = jax.vmap(mutate.outputs)(population.drawn) - mutate.outputs(parent)
        return jnp.linalg.norm(moved, axis=-1).mean((1, 2))

    np.testing.assert_allclose(jax.jit(changes)(), 0.2, rtol=0.01)
