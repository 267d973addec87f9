import jax

from jaxes.compiler.primitive import kernel_p


def kernel_of(f, *args):
    """The first kernel that `f` calls, and its grid."""

    def search(jaxpr):
        for equation in jaxpr.eqns:
            if equation.primitive is kernel_p:
                yield equation.params["kernel"], equation.params["grid"]
            for inner in jax.extend.core.jaxprs_in_params(equation.params):
                yield from search(inner)

    return next(search(jax.make_jaxpr(f)(*args).jaxpr))
