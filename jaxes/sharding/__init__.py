"""One run on many devices and processes. `launch` alone can be imported without JAX."""
