"""The private parts of JAX that keep Gloo on loopback. They may move in any release."""

import inspect


def test_jax_still_has_what_keep_collectives_on_loopback_uses():
    from jax._src import distributed, xla_bridge
    from jax._src.lib import _jax

    assert hasattr(distributed.global_state, "client")
    assert next(iter(inspect.signature(xla_bridge.make_cpu_client).parameters)) == "collectives"
    assert "fail_quietly" in inspect.signature(xla_bridge.register_backend_factory).parameters
    assert "hostname:" in _jax.make_gloo_tcp_collectives.__doc__
