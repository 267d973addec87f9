import dataclasses
import tomllib

import pytest
from hypothesis import given
from hypothesis import strategies as st

from jaxes.errors import JaxesError
from jaxes.policies import NETWORKS
from jaxes.settings.run import NETWORK_FIELDS
from jaxes.storage.config import Config, read_values
from jaxes.training.configure import check_given

TEXT = """# Ant, café size
env = "brax:ant"
hidden = [8, 8]
max-steps = 1e3
sigma = 1

[env_args]
terminate_when_unhealthy = false
"""


@pytest.mark.parametrize(
    "data",
    [
        TEXT.encode(),
        TEXT.encode("utf-8-sig"),
        TEXT.replace("\n", "\r\n").encode("utf-8-sig"),
        TEXT.replace("\n", "\r").encode(),
        TEXT.replace("\n", " \t\n  ").strip().encode(),
    ],
    ids=["utf-8", "bom", "crlf", "cr", "spaces"],
)
def test_files_as_editors_save_them(tmp_path, data):
    (tmp_path / "run.toml").write_bytes(data)
    config = Config.from_values(read_values(tmp_path / "run.toml"))
    assert (config.setup.env, config.setup.hidden) == ("brax:ant", (8, 8))
    assert (repr(config.setup.max_steps), repr(config.algorithm["sigma"])) == ("1000", "1.0")
    assert config.setup.env_args == {"terminate_when_unhealthy": False}


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (TEXT.encode("utf-16"), "not UTF-8"),
        (f"\n{TEXT}".encode("cp1252"), "not UTF-8.*line 2"),
        ('env = "brax:ant"'.encode("utf-16-le"), "UTF-16"),
        ('env =\N{NO-BREAK SPACE}"brax:ant"'.encode(), "line 1.*no-break spaces"),
        ("env = \N{LEFT DOUBLE QUOTATION MARK}brax:ant".encode(), "curly quotes"),
    ],
    ids=["utf-16", "cp1252", "utf-16-le", "no-break", "quotes"],
)
def test_other_bytes_are_refused_with_the_cause(tmp_path, data, cause):
    (tmp_path / "run.toml").write_bytes(data)
    with pytest.raises(JaxesError, match=cause):
        read_values(tmp_path / "run.toml")


@pytest.mark.parametrize("name", ["sigma", "target_return", "time_limit", "checkpoint_seconds"])
def test_nan_is_refused(name):
    with pytest.raises(JaxesError, match=f"{name} must be"):
        check_given({"env": "CartPole-v1", name: "nan"})


@given(
    seed=st.integers(0, 2**31 - 2),
    sigma=st.floats(1e-300, 1e300),
    target=st.none() | st.floats(allow_nan=False, allow_infinity=False),
    hidden=st.lists(st.integers(1, 999), max_size=3),
    env=st.text(),
)
def test_a_written_config_reads_back_the_same(seed, sigma, target, hidden, env):
    values = {"env": env, "seed": seed, "sigma": sigma, "target_return": target, "hidden": hidden}
    config = Config.from_values(values | {"env_args": {"range": (0.1, 2), "limit": None}})
    assert (config.algorithm["sigma"], config.loop.target_return) == (sigma, target)
    assert Config.from_values(tomllib.loads(config.to_toml())) == config


@pytest.mark.parametrize("network", NETWORKS.values())
def test_a_config_can_hold_every_field_of_every_network(network):
    fields = {field.name for field in dataclasses.fields(network)}
    assert fields - {"parent", "name", "outputs"} <= set(NETWORK_FIELDS)
