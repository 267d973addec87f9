"""`fuse` against `vmap` on generated programs.

The floats stay small multiples of 1/4, or NaN, so both sides must agree exactly however they
round, and a comparison cannot fall differently.
"""

from unittest import mock

import jax.numpy as jnp
import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st
from jax import lax

from jaxes.compiler import emitter
from tests.compiler.compare import assert_fuses, edge_values

SIZE = 12


def tamed(x):
    return jnp.clip(jnp.round(x * 4) / 4, -32, 32)


# Each takes and gives a float vector and an integer vector.
STEPS = {
    "multiply add": lambda x, n: (tamed(x * x[::-1] + 1), n * n[::-1] + 7),
    "negate": lambda x, n: (-x - jnp.roll(x, 1), -n),
    "divide": lambda x, n: (jnp.fmod(x, jnp.roll(x, 2)), n // jnp.roll(n, 1) + n % n[0]),
    "extremes": lambda x, n: (jnp.maximum(x, x[3]), jnp.minimum(n, n[2])),
    "choose": lambda x, n: (jnp.where(n > 0, x, 1.5), jnp.where(x < 0, n, ~n)),
    "bits": lambda x, n: (jnp.abs(x), (n << n[1]) ^ (n >> 3) | (n & 5)),
    "convert": lambda x, n: ((n % 9).astype(float), x.astype(jnp.int32)),
    "gather": lambda x, n: (x[n % 15], n.at[n % 17].get(mode="fill", fill_value=3)),
    "scatter": lambda x, n: (x.at[n[0] % 14].set(x[1]), n.at[n % 13].add(n)),
    "window": lambda x, n: (
        lax.dynamic_update_slice(x, lax.dynamic_slice(x, n[:1], (3,)), n[1:2]),
        n,
    ),
    "reduce": lambda x, n: (tamed(x - x[:3].sum()), jnp.cumsum(n) + jnp.argmax(x)),
    "sort": lambda x, n: (x[jnp.argsort(n)], jnp.sort(n)),
    "forget": lambda x, n: (x, jnp.arange(SIZE)),
}


def run(program, state):
    if isinstance(program, str):
        x, n = STEPS[program](*state)
        return tamed(x), n
    kind, first, second = program
    if kind == "then":
        return run(second, run(first, state))
    if kind == "cond":
        return lax.cond(
            state[1][0] % 2 == 0, lambda s: run(first, s), lambda s: run(second, s), state
        )
    if kind == "while":
        return run(second, lax.fori_loop(0, state[1][1] % 4, lambda _, s: run(first, s), state))

    def step(carry, i):
        x, n = run(first, carry[0])
        return ((x, n + i), run(second, carry[0])), n[0]

    (_, (x, n)), history = lax.scan(step, (state, state), jnp.arange(3), reverse=kind == "reverse")
    return x, n.at[:3].add(history)


programs = st.recursive(
    st.sampled_from(list(STEPS)),
    lambda inner: st.tuples(
        st.sampled_from(["then", "cond", "while", "scan", "reverse"]), inner, inner
    ),
    max_leaves=6,
)


@settings(max_examples=50)
@given(
    programs,
    st.sampled_from([1, 5, 16, 77]),
    st.sampled_from([(0, 0), (0, None), (None, 0)]),
    st.sampled_from([0, emitter._MOST_CARRIES_IN_REGISTERS]),
)
def test_fuse_equals_vmap(program, batch, in_axes, in_registers):
    rng = np.random.default_rng(batch)
    x = rng.choice([*np.arange(-4, 4, 0.25), np.nan, np.inf, -np.inf, -0.0], (batch, SIZE))
    n = rng.choice([*range(-9, 9), *edge_values("int32")], (batch, SIZE))
    args = [
        a if axis == 0 else a[0]
        for a, axis in zip((np.float32(x), np.int32(n)), in_axes, strict=True)
    ]
    with mock.patch.object(emitter, "_MOST_CARRIES_IN_REGISTERS", in_registers):
        assert_fuses(lambda x, n: run(program, (tamed(x), n)), *args, in_axes=in_axes, rtol=0)
