"""The compiler's one error."""

from jaxes.errors import JaxesError


class FuseError(JaxesError):
    """The function holds something that cannot become a kernel. `jax.vmap` can still run it."""
