"""Runs that version 0.1.0 stored still open, and go on as that version went on with them."""

import tarfile
from pathlib import Path

import pytest

import jaxes


@pytest.mark.parametrize(
    ("run", "env", "score", "fifth"),
    [
        ("es", "Pendulum-v1", -119.8, {"return_mean": -118.17934, "env_steps": 3200}),
        ("ppo", "brax:inverted_pendulum", 20, {"return_mean": 17.75, "value_loss": 0.178283}),
    ],
)
def test_format_1(run, env, score, fifth, tmp_path):
    with tarfile.open(Path(__file__).with_name("format-1.tar.xz")) as archive:
        archive.extractall(tmp_path, filter="data")
    agent, log = jaxes.load(tmp_path / run), []
    assert jaxes.evaluate(agent, env, max_steps=20).return_mean == pytest.approx(score, abs=0.06)
    jaxes.resume(tmp_path / run, callback=log.append, iterations=5, progress=False)
    assert {name: log[-1][name] for name in fifth} == pytest.approx(fifth, rel=1e-3)


def test_a_run_does_not_record_where_it_was_made(tmp_path):
    jaxes.train(jaxes.es("Pendulum-v1", population=2, max_steps=2), 1, tmp_path / "run")
    files = [path for path in tmp_path.rglob("*") if path.is_file()]
    assert len(files) > 3
    assert not [path for path in files if bytes(tmp_path) in path.read_bytes()]
