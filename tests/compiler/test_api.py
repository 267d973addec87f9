import subprocess
import sys

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

import jaxes
from jaxes.compiler import as_kernel, ir
from tests.compiler.compare import assert_fuses, assert_same, integers, normal


def countdown(n, rate):
    """A loop whose length differs between elements, with work before and after it."""
    start = (n, rate * 2)
    left, total = lax.while_loop(
        lambda c: c[0] > 0, lambda c: (c[0] - 1, c[1] + c[0] * rate), start
    )
    return {"left": left, "total": total - n}


@pytest.mark.parametrize("batch", [0, 1, 15, 16, 17, 1000, 50_001])
def test_any_batch_size(batch):
    assert_fuses(countdown, integers(-3, 200, batch), integers(0, 9, batch, seed=1))


def count_to_ten(step):
    return lax.while_loop(lambda t: t < 10, lambda t: t + step, 0.0)


def test_a_later_loop_never_sees_an_unfinished_value():
    def f(n):  # until the first loop ends, the second's step is negative
        return count_to_ten(lax.while_loop(lambda c: c < 1, lambda c: c + 1, -n.astype(float)))

    assert_fuses(f, integers(0, 300, 256))


def test_a_loop_in_a_branch_that_is_not_taken_does_not_run():
    def f(x, step):
        return lax.cond(step > 0, lambda: count_to_ten(step), lambda: x)

    assert_fuses(f, normal(5), np.float32(0), in_axes=(0, None))


def test_in_axes_and_out_axes():
    def f(tree, scale):
        return tree["a"] * scale + tree["b"].sum(), scale + 1

    args, axes = ({"a": normal(3, 20), "b": normal(20, 2, 2)}, normal(3)), ({"a": 1, "b": 0}, None)
    assert_same(jaxes.fuse(f, axes, -1)(*args), jax.vmap(f, axes, -1)(*args), atol=1e-6)


def test_a_nest_of_vmaps_is_one_kernel():
    def nested(f):
        return jax.vmap(jax.vmap(jax.vmap(f, (0, None)), (None, 0)), (1, 0))

    args = integers(0, 30, 7, 3), integers(0, 9, 3, 5)
    assert_same(nested(as_kernel(countdown))(*args), nested(countdown)(*args))
    assert jax.jit(nested(as_kernel(countdown))).lower(*args).as_text().count("custom_call") == 1


def test_flags_and_sizes_stay_python_values():
    def f(x, count, flag):
        return x[:count] if flag else -x[:count]

    x, fused = normal(4, 5), jaxes.fuse(f, (0, None, None))
    np.testing.assert_array_equal(fused(x, 2, True), x[:, :2])
    np.testing.assert_array_equal(fused(x, 3, False), -x[:, :3])


def test_closures_over_traced_values_large_tables_and_keys():
    table, key = jnp.asarray(normal(300, 300)), jax.random.key(3)

    def total(batch, scale, traced_key):
        def f(i):
            bits = [jax.random.bits(jax.random.fold_in(k, i)) for k in (key, traced_key)]
            return table[i, 2 * i] * scale, bits

        return batch(f)(jnp.arange(150))

    assert_same(*(jax.jit(total, static_argnums=0)(b, 2.0, key) for b in (jaxes.fuse, jax.vmap)))


def test_inside_scan_and_without_jit():
    fused, x = jaxes.fuse(lambda v: v + 1), jnp.zeros(3)
    np.testing.assert_array_equal(lax.scan(lambda c, _: (fused(c), None), x, length=99)[0], x + 99)
    with jax.disable_jit():
        np.testing.assert_array_equal(fused(x), x + 1)


@pytest.mark.parametrize(
    ("f", "message"),
    [
        (lambda x: lax.scan(lambda c, v: (c + lax.lgamma(v), None), 0.0, x)[0], "operation lgamma"),
        (lambda x: x.astype(jnp.bfloat16), "convert_element_type: the type bfloat16"),
        (lambda x: jax.debug.callback(print, x), "operation debug_callback"),
        (lambda x: jax.random.bits(jax.random.key(x[0].astype(int), impl="rbg")), "key<rbg>"),
        (lambda x: jnp.cumsum(jnp.tile(x, 50_000)), "too large"),
        (lambda x: jnp.zeros((9999, 9999)) + x[0], "too large"),
    ],
)
def test_what_cannot_be_compiled_is_named(f, message):
    with pytest.raises(jaxes.FuseError, match=message):
        jaxes.fuse(f)(normal(2, 3))


def test_long_trajectories_are_written_by_their_loop():
    def f(x, shared):
        def trajectory(start):
            return lax.scan(lambda c, _: (c[::-1] + 1, c), start, length=60_000)[1]

        path = trajectory(x)
        return path, path, path.T, path[1:], trajectory(shared), shared_rows

    shared_rows = jnp.asarray(normal(500, 3))
    assert_fuses(f, integers(0, 9, 18, 3), np.arange(3), in_axes=(0, None))


def test_many_captured_keys_serve_several_branches():
    keys = jax.random.split(jax.random.key(0), 1100)
    draw = jax.jit(lambda i: jax.random.uniform(keys[i]))
    assert_fuses(lambda i: lax.cond(i > 3, draw, lambda i: -draw(i), i) + draw(i + 1), np.arange(9))


def test_a_data_set_is_read_where_it_lies():
    rows = normal(70_000, 8, 8)
    look_up = jax.jit(
        lambda i: jnp.asarray(rows)[i] + jnp.asarray(rows)[jnp.array([3, i]), 1].sum()
    )
    indices = np.array([0, 69_999, -1, 41_234, 70_000], np.int32)
    assert_fuses(look_up, indices, atol=1e-6)
    assert_fuses(lambda table, i: table[i] + table[5], rows, indices, in_axes=(None, 0))
    swept = jax.vmap(jaxes.fuse(lambda table, i: table[i], (None, 0)), (0, None))
    tables = np.stack([rows, -rows])
    np.testing.assert_array_equal(swept(tables, indices[:4]), tables[:, indices[:4]])
    assert_fuses(lambda table, i: table[i], tables, indices[:2])
    with pytest.raises(jaxes.FuseError, match="too large for anything but indexing"):
        jaxes.fuse(lambda i: jnp.max(rows) + i)(indices)


def test_a_long_program_is_refused_while_it_is_being_lowered(monkeypatch):
    monkeypatch.setattr(ir, "MOST_OPERATIONS", 1000)
    with pytest.raises(jaxes.FuseError, match="over 1,000 scalar operations"):
        jaxes.fuse(lambda x: jnp.outer(x, x) + 1)(normal(2, 40))


def test_an_unused_operation_does_not_matter():
    assert_fuses(lambda x: (lax.lgamma(x), x + 1)[1], normal(3))


def test_under_shard_map_on_several_devices():
    code = """
import jax, jax.numpy as jnp, jaxes
jax.config.update("jax_platforms", "cpu")
jax.config.update("jax_num_cpu_devices", 4)
def f(n, step):
    return jax.lax.while_loop(lambda c: c < n * 9, lambda c: c + step, n)
mesh, P = jax.sharding.Mesh(jax.devices(), "d"), jax.sharding.PartitionSpec
fused = jaxes.fuse(f, (0, None))
sharded = jax.shard_map(fused, mesh=mesh, in_specs=(P("d"), P()), out_specs=P("d"))
n = jnp.arange(8000)
assert (jax.jit(sharded)(n, 7) == jax.vmap(f, (0, None))(n, 7)).all()
"""
    subprocess.run([sys.executable, "-c", code], check=True)
