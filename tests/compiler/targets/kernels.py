import jax

from benchmarks.kernels import kernel_calls


def kernel_of(f, *args):
    """The first kernel that `f` calls, and its grid."""
    call = next(kernel_calls(jax.make_jaxpr(f)(*args).jaxpr))
    return call.params["kernel"], call.params["grid"]
