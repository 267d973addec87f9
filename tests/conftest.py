import gc
import os
import signal
import tempfile

import pytest
from hypothesis import HealthCheck, settings

# The tests' programs run only briefly, so most of their time would go to XLA's code generator.
# Its older emitters take a quarter of the time.
os.environ.setdefault(
    "XLA_FLAGS",
    "--xla_backend_optimization_level=0 "
    "--xla_backend_extra_options=xla_cpu_disable_new_fusion_emitters=true",
)
gc.set_threshold(100_000)  # tracing makes many objects and few cycles

# A shell starts a background job with Ctrl-C ignored, and the tests' processes would inherit it.
signal.signal(signal.SIGINT, signal.default_int_handler)

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def private_cache():
    """Tests neither read nor fill the user's cache."""
    with tempfile.TemporaryDirectory() as folder:
        os.environ["JAXES_CACHE_DIR"] = folder
        yield folder
