"""Runs that version 0.1.0 stored still open, and go on as that version went on with them."""

import tarfile
from pathlib import Path
from typing import NamedTuple

import jax
import pytest

import jaxes
from jaxes.cli import main
from jaxes.envs import registry
from jaxes.storage import arrays
from tests.scripted import rows


def unpack(name, folder):
    with tarfile.open(Path(__file__).with_name(name)) as archive:
        archive.extractall(folder, filter="data")


@pytest.mark.parametrize(
    ("run", "env", "score", "fifth"),
    [
        ("es", "Pendulum-v1", -119.8, {"return_mean": -118.17934, "env_steps": 3200}),
        ("ppo", "brax:inverted_pendulum", 20, {"return_mean": 17.75, "value_loss": 0.178283}),
    ],
)
def test_format_1(run, env, score, fifth, tmp_path):
    unpack("format-1.tar.xz", tmp_path)
    agent, log = jaxes.load(tmp_path / run), []
    assert jaxes.evaluate(agent, env, max_steps=20).return_mean == pytest.approx(score, abs=0.06)
    jaxes.resume(tmp_path / run, callback=log.append, iterations=5, progress=False)
    assert {name: log[-1][name] for name in fifth} == pytest.approx(fifth, rel=1e-3)


def test_format_1_goes_on_from_a_restart_as_its_version_did(tmp_path):
    unpack("format-1-restarted.tar.xz", tmp_path)
    result = jaxes.resume(tmp_path / "cut", iterations=12, progress=False)
    assert rows(tmp_path / "cut") == [pytest.approx(r, rel=1e-3) for r in rows(tmp_path / "whole")]
    best = max(row.get("eval_return", -1e9) for row in rows(tmp_path / "whole"))
    assert result.eval_return == pytest.approx(best, rel=1e-3)


def test_format_1_knows_no_settings_so_its_best_agent_is_scored_again(tmp_path):
    unpack("format-1-restarted.tar.xz", tmp_path)
    config = tmp_path / "cut" / "config.toml"
    config.write_text(config.read_text().replace("max_steps = 5\n", "max_steps = 200\n"))
    # No step costs more than 16.3, so five cost less than 82.
    assert jaxes.resume(tmp_path / "cut", iterations=6, progress=False).eval_return < -500


def test_a_stored_run_may_have_an_argument_that_a_new_one_may_not(tmp_path):
    env = registry.build_env("brax:fast", {"n_frames": 4})
    jaxes.train(jaxes.es(env, population=2, max_steps=2, engine="vmap"), 1, tmp_path)
    assert jaxes.load(tmp_path).policy.size
    assert jaxes.resume(tmp_path).iteration == 1
    assert main(["resume", str(tmp_path)]) == 0


def test_a_renamed_field_keeps_its_stored_name(monkeypatch):
    class State(NamedTuple):
        stall: dict
        stall_count: float

    monkeypatch.setattr(arrays, "STORED_AS", {".stall": ".progress"})
    state = State({"idle": 3.0}, 4.0)
    stored = arrays.to_arrays(state)
    assert stored == {".progress['idle']": 3, ".stall_count": 4}
    assert arrays.from_arrays(stored, jax.eval_shape(lambda: state)) == state


def test_a_run_does_not_record_where_it_was_made(tmp_path):
    jaxes.train(jaxes.es("Pendulum-v1", population=2, max_steps=2), 1, tmp_path / "run")
    files = [path for path in tmp_path.rglob("*") if path.is_file()]
    assert len(files) > 3
    assert not [path for path in files if bytes(tmp_path) in path.read_bytes()]
