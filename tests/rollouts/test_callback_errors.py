import jax
import jax.numpy as jnp
import pytest

import jaxes
from jaxes.host.callbacks import on_host
from jaxes.rollouts import callback_errors


@pytest.mark.parametrize("backend", ["cpu", "gpu"])  # they use different callbacks
def test_an_error_leaves_a_compiled_program_whole_and_unlogged(backend, monkeypatch, caplog):
    def raising(error):
        def fail(x):
            error.add_note("first: line\n  second")
            raise error

        with callback_errors():
            jax.block_until_ready(jax.jit(lambda x: on_host(fail, x, x))(jnp.ones(2)))

    monkeypatch.setattr(jax, "default_backend", lambda: backend)
    with pytest.raises(jaxes.JaxesError) as caught:
        raising(jaxes.JaxesError("cause: KeyboardInterrupt: no; fix"))
    assert str(caught.value) == "cause: KeyboardInterrupt: no; fix"
    assert caught.value.__notes__ == ["first: line\n  second"]
    with pytest.raises(KeyboardInterrupt):
        raising(KeyboardInterrupt())
    assert not caplog.text, "JAX's logger is no longer named jax._src.callback"
    with pytest.raises(jax.errors.JaxRuntimeError, match="ZeroDivisionError"):
        raising(ZeroDivisionError())
