import json
import shutil

import numpy as np
import pytest
from scipy import stats

import jaxes
from jaxes.cli import main
from jaxes.storage.folder import RunFolder
from jaxes.training import programs
from tests.scripted import bits, rows
from tests.toy_envs import Clock

SMALL = {"population": 4, "episodes": 1, "max_steps": 5, "hidden": (), "engine": "vmap"}
SMALL |= {"iterations": 3, "eval_episodes": 2}
GRID = {"sigma": [0.1, 0.5], "seed": [0, 1]}


@pytest.fixture(scope="module")
def swept(tmp_path_factory):
    """The sweep's folder, its points, and how many programs it compiled."""
    out, compiled, original = tmp_path_factory.mktemp("sweep"), [], programs._Stage._compile
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(programs._Stage, "_compile", lambda *a: compiled.append(1) or original(*a))
        points = jaxes.sweep("Pendulum-v1", GRID, out, progress=False, **SMALL)
    return out, points, len(compiled)


def test_real_numbers_share_one_compilation_and_each_point_is_an_ordinary_run(swept, tmp_path):
    _, points, compiled = swept
    assert compiled == 2  # the start, and the burst
    assert points[3].values == {"sigma": 0.5, "seed": 1}
    config = points[3].folder / "config.toml"
    assert main(["train", "--config", str(config), "--out", str(tmp_path)]) == 0
    for alone, in_sweep in zip(rows(tmp_path), rows(points[3].folder), strict=True):
        assert in_sweep == pytest.approx(alone, rel=1e-4)
    assert rows(points[1].folder)[0] != pytest.approx(rows(tmp_path)[0], rel=1e-4)


def test_a_killed_sweep_goes_on_to_the_same_bits(swept, tmp_path, capsys):
    out, points, _ = swept
    cut = shutil.copytree(out, tmp_path / "cut")
    done, _, killed, unbegun = (cut / point.folder.name for point in points)
    shutil.rmtree(killed / "checkpoints")
    shutil.rmtree(unbegun)
    log = (done / "metrics.jsonl").read_bytes()
    assert RunFolder(killed).resume_command == f"jaxes resume {cut}"
    assert len(jaxes.compare(cut)) == 1

    assert main(["resume", str(cut)]) == 0
    assert "sigma=0.5" in capsys.readouterr().out
    assert (done / "metrics.jsonl").read_bytes() == log
    for point in points:
        assert bits(cut / point.folder.name) == bits(point.folder)


def test_compare_gives_each_setting_its_seeds_scores(swept, capsys):
    out, points, _ = swept
    assert main(["compare", str(out), "--json"]) == 0
    low, high = json.loads(capsys.readouterr().out)
    assert (low["label"], high["settings"], high["env_steps"]) == ("sigma=0.1", {"sigma": 0.5}, 60)
    agents = [point.results[0].agent for point in points[2:]]
    scores = [jaxes.evaluate(agent, "Pendulum-v1", max_steps=5).return_mean for agent in agents]
    np.testing.assert_allclose(list(high["seed_means"].values()), scores, rtol=1e-6)
    interval = stats.ttest_1samp(scores, 0).confidence_interval(0.95)
    np.testing.assert_allclose(high["confidence_interval"], interval, rtol=1e-4)
    assert (high["median"], high["worst"]) == pytest.approx((np.median(scores), min(scores)))


def test_a_mistake_at_any_point_is_found_before_anything_is_written(swept, tmp_path):
    with pytest.raises(jaxes.JaxesError, match="has episodes = 1, not 2"):
        jaxes.sweep("Pendulum-v1", GRID, swept[0], **SMALL | {"episodes": 2})
    assert "episodes = 1" in (swept[0] / "sweep.toml").read_text()
    for grid, options, message in (
        ({"population": [4, 5]}, {}, "even population"),
        ({"sigma": [1, -1]}, {}, "sigma must be"),
        ({"weight_decay": [0, 1]}, {"algo": "cma-es", "population": 4}, "would ignore"),
    ):
        with pytest.raises(jaxes.JaxesError, match=message):
            jaxes.sweep(Clock(), grid, tmp_path / "new", engine="vmap", **options)
    assert not (tmp_path / "new").exists()


def test_a_point_that_diverges_does_not_stop_the_others(tmp_path):
    algo = jaxes.es("Pendulum-v1", jaxes.MLP(()), population=4, max_steps=2, engine="vmap")
    grid, options = {"sigma": [1e39, 0.1]}, {"iterations": 2, "eval_episodes": 2}
    wild, sound = jaxes.sweep(algo, grid, tmp_path, progress=False, **options)
    assert "every member failed" in wild.error and not wild.results
    assert sound.results[0].iteration == 2
