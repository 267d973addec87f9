"""What the compiler uses of JAX and llvmlite that they do not promise to keep."""

import gc
import weakref

import jax
import jax.numpy as jnp
import llvmlite.binding as llvm
from jax import lax

import jaxes
from jaxes.rollouts.memory import equations


def test_jax_can_hold_a_primitives_parameter_weakly():
    from jax._src import util

    assert isinstance(getattr(util, "weakref_cache_key_types", None), set), "see primitive.py"


def test_a_dropped_function_frees_its_program():
    f = jaxes.fuse(lambda x: (x > 0) * x * 3)
    f(jnp.ones(2))
    (call,) = (e for e in equations(jax.make_jaxpr(f)(jnp.ones(2))) if "kernel" in e.params)
    graph = weakref.ref(call.params["kernel"].program.graph)
    del f, call
    for _ in range(5):  # each of JAX's nested caches lets go in turn
        gc.collect()
    assert graph() is None


def test_a_scan_says_how_its_operands_are_grouped():
    def f(weight, start, xs):
        return lax.scan(lambda c, x: ((c[1], c[0] * weight), sum(x)), (start, start), (xs, xs, xs))

    (scan,) = jax.make_jaxpr(f)(1.0, 2.0, jnp.ones(4)).eqns
    groups = [len(list(part)) for part in scan.params["ft_in"].unpack()]
    assert groups == [1, 2, 3], "see lowering/control.py"


def test_llvmlite_does_not_free_an_object_that_is_marked_as_owned():
    freed = []
    linker = llvm.create_lljit_compiler(use_jit_link=True)
    linker._owned, linker._dispose = True, lambda: freed.append(True)
    linker.close()
    assert not freed, "see targets/toolchain.py"
