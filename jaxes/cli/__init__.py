"""The `jaxes` command. Its modules import JAX only once the arguments have been checked."""

from jaxes.cli.entry import main
