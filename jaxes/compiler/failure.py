"""The error for a function that cannot be compiled."""

from jaxes.errors import JaxesError


class FuseError(JaxesError):
    """The function holds something that cannot become a kernel. `jax.vmap` can still run it."""

    operation: str | None = None

    def naming(self, operation: str) -> "FuseError":
        """The error with the operation that caused it. The innermost one is kept."""
        if self.operation is not None:
            return self
        named = FuseError(f"cannot fuse the operation {operation}: {self}")
        named.operation = operation
        return named
