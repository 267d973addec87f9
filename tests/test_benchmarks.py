"""The benchmarks run, and their contenders do the same work. Nothing here judges a time."""

import functools
import json

import pytest

import jaxes
from benchmarks import engines, es, gpu, plain, report, scores
from benchmarks.__main__ import SUITES
from benchmarks.harness import Comparison, Contender, measure
from jaxes.envs import env_names


@pytest.mark.parametrize("name", [name for name in es.ENDLESS if name.startswith("gymnax")])
def test_no_episode_ends_early(name):
    steps, _ = next(es.with_jaxes(es.Work(name, es.ENDLESS[name], (4,), 32, 1, 500), "fused"))
    assert steps == 32 * 500


def test_a_row_of_scores_has_the_median_and_the_worst_of_unseen_seeds(tmp_path, monkeypatch):
    small = {"population": 2, "max_steps": 3, "hidden": (), "iterations": 1, "engine": "vmap"}
    monkeypatch.setattr(jaxes, "sweep", functools.partial(jaxes.sweep, **small), raising=False)
    row = scores.Row("Pendulum-v1", "openai-es", seeds=3)
    score = scores.measure(row, tmp_path)
    assert list(score.seed_means) == [1001, 1002, 1003]
    worst, median, _ = sorted(score.seed_means.values())
    assert f"| `openai-es` | 3 | {median:.1f} | {worst:.1f} |" in scores.line(row, score)


def test_the_peers_run():
    work = es.Work("gymnax:CartPole-v1", es.ENDLESS["gymnax:CartPole-v1"], (4,), 4, 1, 60)
    assert next(es.with_evosax(work)) == (240, 60)
    assert next(plain.openai_es(work.env, work.hidden, 4, 60)) == (240, 60)


def test_a_comparison_becomes_a_table_json_and_a_plot(tmp_path):
    run = functools.partial(iter, [(10, 0.0), (10, 1.0), (10, 2.0), (10, 3.0)])
    comparison = Comparison(
        "toy", [Contender("ours", run, False), Contender("peer", run)], target=9
    )
    results = [(comparison, list(measure(comparison, 1, 60)))]
    assert report.table(*results[0]).count("not reached") == 2
    machine = report.describe_machine()
    report.write_json(tmp_path / "results.json", machine, results)
    report.write_plot(tmp_path / "results.png", machine, results)
    assert "jax" in json.loads((tmp_path / "results.json").read_text())["machine"]["versions"]
    assert (tmp_path / "results.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize("on_cpu", [True, False])
def test_names_are_unique(on_cpu):
    names = [comparison.name for suite in SUITES for comparison in suite.comparisons(on_cpu)]
    assert len(names) == len(set(names)) > 20


def test_the_engines_are_compared_on_every_gymnax_environment_that_needs_no_download():
    known = {name.partition(":")[2] for name in env_names() if name.startswith("gymnax:")}
    assert known ^ set(engines.GYMNAX) == {"MNISTBandit-bsuite"}


def test_the_gpu_targets_name_comparisons_and_are_judged_against_the_fastest_peer():
    assert set(gpu.GAINS) <= {c.name for suite in SUITES for c in suite.comparisons(False)}

    def comparison(name, target, *figures):
        key = "per_second" if target is None else "target_seconds"
        results = [{key: x, "is_peer": n > 0} for n, x in enumerate(figures)]
        return {"name": name, "target": target, "results": results}

    comparisons = [
        comparison("es/ant", None, 100, 4, 6),
        comparison("es/humanoid-spring", None, 100, 4, 6),
        comparison("ppo/target/ant", 6000, 10, 40),
        comparison("ppo/target/ant", 6000, None, 40),
    ]
    assert [met for _, met in gpu.judged(comparisons)] == [False, True, True, False]
