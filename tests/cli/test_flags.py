import dataclasses
import os

import pytest

from jaxes.cli import evaluate, plot, train
from jaxes.cli.flags import parse
from jaxes.settings.es import ESSettings
from jaxes.settings.ppo import PPOSettings
from jaxes.storage.config import Config


def parsed(command, line):
    return parse("jaxes x", line.split(), command.Arguments, getattr(command, "SETTINGS", {}))


@pytest.mark.parametrize(
    ("line", "given"),
    [
        ("", {}),
        ("--normalize-obs", {"normalize_obs": True}),
        ("--normalize-obs false --x64", {"normalize_obs": False, "x64": True}),
        ("--x64 --no-normalize-obs", {"normalize_obs": False, "x64": True}),
        ("--hidden --seed=3", {"hidden": (), "seed": 3}),
        ("--hidden 8 16 --population 1e3", {"hidden": (8, 16), "population": 1000}),
        ("--target-return -1e3", {"target_return": -1000}),
        ("--target-return None", {"target_return": None}),
        (
            "--env-arg a=1 b=0.2,1 --env-arg c=x=y",
            {"env_args": {"a": 1, "b": (0.2, 1), "c": "x=y"}},
        ),
    ],
)
def test_only_what_is_typed_is_given(line, given):
    arguments, settings = parsed(train, f"CartPole-v1 {line}")
    values = Config.from_values({"env": arguments.env} | settings).values()
    assert {name: values[name] for name in settings} == given


def test_a_commands_own_arguments():
    arguments, _ = parsed(evaluate, "--json none --episodes 7")
    assert arguments == evaluate.Arguments("none", json=True, episodes=7)
    arguments, _ = parsed(plot, "a,b c --labels 1 None --out=x.png")
    assert arguments == plot.Arguments(("a,b", "c"), labels=("1", "None"), out="x.png")


def test_workers_reach_only_a_host_environments_arguments():
    before = dict(os.environ)
    arguments, _ = parsed(train, "--workers 3")
    for env, expected in (("gym:Pong-v0", {"workers": 3}), ("brax:ant", {})):
        assert arguments.with_workers(Config.from_values({"env": env})).setup.env_args == expected
    assert dict(os.environ) == before


def test_every_hyperparameter_has_a_flag_with_help(capsys):
    with pytest.raises(SystemExit, match="0"):
        parsed(train, "--help")
    words = capsys.readouterr().out.replace("│", " ").replace("...", "").split()
    for field in dataclasses.fields(ESSettings) + dataclasses.fields(PPOSettings):
        flag = "--" + field.name.replace("_", "-").replace("-args", "-arg")
        assert words[words.index(flag) + 2][0].isalnum(), flag
