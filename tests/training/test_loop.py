import itertools
import math
import signal
import time

import pytest
from tensorboardX.proto.event_pb2 import Event

import jaxes
from jaxes.settings.es import ESSettings
from jaxes.storage import metrics
from jaxes.training import stopping
from jaxes.training.watchers import takes_agent
from tests.scripted import Scripted, age, bits, rows


def train(algo, iterations=None, out=None, callback=None, **options):
    return jaxes.train(algo, iterations, out, callback, progress=False, **options)


def test_the_log_has_a_line_for_each_iteration_and_its_steps_do_not_wrap(tmp_path):
    seen = []
    result = train(Scripted(env_steps=2**31 - 1), 700, tmp_path, seen.append, eval_every=7)
    _, *log = metrics.read(tmp_path / "metrics.jsonl")
    assert seen == log
    assert [row["iteration"] for row in log] == list(range(1, 701))
    assert [row["env_steps"] for row in log] == [n * (2**31 - 1) for n in range(1, 701)]
    assert [row["iteration"] for row in log if "eval_return" in row] == list(range(7, 701, 7))
    assert all(a["seconds"] <= b["seconds"] for a, b in itertools.pairwise(log))
    assert [row["return_mean"] for row in log[:3]] == [None, -2, -3]
    assert (result.iteration, result.env_steps) == (700, 700 * (2**31 - 1))


def evaluations(folder):
    log = metrics.read(folder / "metrics.jsonl")
    return {row["iteration"]: row["eval_return"] for row in log if "eval_return" in row}


def test_the_log_has_the_evaluations_before_training_and_at_its_end(tmp_path):
    algo, seen = Scripted(tuple(range(100, 164))), []
    train(algo, 7, tmp_path, seen.append, eval_every=3)
    assert evaluations(tmp_path) == {0: 100, 3: 103, 6: 106, 7: 107}
    assert (len(seen), seen[-1]["eval_return"]) == (7, 107)
    jaxes.resume(tmp_path, algo)
    assert evaluations(tmp_path)[7] == 107
    for total in (9, 10):
        jaxes.resume(tmp_path, algo, iterations=total)
    assert evaluations(tmp_path) == {0: 100, 3: 103, 6: 106, 9: 109, 10: 110}


def test_the_first_agent_competes_only_if_another_run_made_it():
    algo = Scripted((9, 1, 2, 0, 0))
    first = train(algo, 2)
    assert (age(first.agent), first.eval_return) == (2, 2)
    assert age(train(algo, 2, init_from=first.agent).agent) == 2


@pytest.mark.parametrize(
    ("scores", "iterations", "best"),
    [
        # Odd iterations are not evaluated. NaN and infinity never win. A tie goes to the later.
        ((0, 99, 1, 99, 5, 99, math.nan, 99, 5, 99, math.inf, 99, 2), 12, 8),
        ((0, 0, -5, 0, -4, -3), 5, 5),  # the last agent is tried too
    ],
)
def test_the_best_agent_is_picked_by_evaluation(tmp_path, scores, iterations, best):
    result = train(Scripted(scores), iterations, tmp_path, eval_every=2)
    assert age(result.agent) == age(jaxes.load(tmp_path)) == best
    assert result.eval_return == scores[best]
    assert age(result.last_agent) == age(jaxes.load(tmp_path, last=True)) == iterations


def test_a_callback_that_requires_a_second_argument_gets_each_iterations_agent():
    seen = []
    callback = lambda row, agent: seen.append((row["seed"], row["iteration"], age(agent)))
    jaxes.train_seeds(Scripted(), 2, 9, callback=callback, progress=False)
    assert sorted(seen) == [(seed, n, n) for seed in (0, 1) for n in range(1, 10)]
    assert not any(map(takes_agent, (print, seen.append, lambda row, agent=None: None)))


def test_a_target_needs_two_evaluations_in_a_row(tmp_path):
    algo = Scripted((0, 0, 9, 0, 9, 0, 0, 9, 0, 9, 0, 9, 8, 9, 9))
    result = train(algo, 60, tmp_path, eval_every=1, target_return=8)
    assert (result.stopped_by, result.iteration) == ("target_return", 12)
    assert jaxes.resume(tmp_path, algo).iteration == 12
    assert jaxes.resume(tmp_path, algo, target_return=None).iteration == 60


def test_the_time_limit_stops_the_run_with_a_checkpoint(tmp_path, monkeypatch):
    class Clock:
        now = 0
        monotonic = staticmethod(lambda: Clock.now)

    monkeypatch.setattr(stopping, "time", Clock)
    callback = lambda row: setattr(Clock, "now", row["iteration"])
    result = train(Scripted(), 10_000, tmp_path, callback, time_limit=3)
    assert result.stopped_by == "time_limit"
    assert 3 <= result.iteration == bits(tmp_path)[0].iteration == len(rows(tmp_path)) < 10


def test_checkpoints_come_within_a_minute_by_default(tmp_path, monkeypatch):
    class Clock:
        monotonic = staticmethod(lambda: time.monotonic() + 12 * len(seen))

    def look(row):
        seen.append(max((int(path.name) for path in tmp_path.glob("checkpoints/0*")), default=0))

    seen = []
    monkeypatch.setattr("jaxes.training.loop.time", Clock)
    monkeypatch.setattr("jaxes.training.loop.LONGEST_BURST", 1)
    train(Scripted(), 15, tmp_path, look)
    assert max(iteration - saved for iteration, saved in enumerate(seen, start=1)) * 12 < 60


def test_when_every_member_fails_the_last_good_state_is_kept(tmp_path):
    with pytest.raises(jaxes.JaxesError, match=r"every member failed in iteration 14\b.*keeps"):
        train(Scripted(fails_at=14), 30, tmp_path)
    assert age(jaxes.load(tmp_path)) == len(rows(tmp_path)) == 13


@pytest.mark.parametrize("seeds", [1, 2])
def test_a_failed_start_leaves_nothing_and_takes_nothing(tmp_path, seeds):
    (tmp_path / "notes.txt").write_text("mine")
    for out in (tmp_path, tmp_path / "new"):
        with pytest.raises(jaxes.JaxesError, match="failed in iteration 1"):
            jaxes.train_seeds(Scripted(fails_at=1), seeds, 5, out)
    assert [path.name for path in tmp_path.iterdir()] == ["notes.txt"]


def test_ctrl_c_waits_for_a_checkpoint(tmp_path, caplog):
    def interrupt(row):
        if row["iteration"] == 3:
            signal.raise_signal(signal.SIGINT)

    handlers = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            train(Scripted(), 10_000, tmp_path, interrupt)
        assert signal.getsignal(signal.SIGINT) is signal.default_int_handler
    finally:
        signal.signal(signal.SIGINT, handlers)
    assert 3 <= bits(tmp_path)[0].iteration == len(rows(tmp_path)) < 10
    assert "jaxes resume" in caplog.text
    assert rows(tmp_path)[-1]["eval_return"] == len(rows(tmp_path))


@pytest.mark.parametrize("error", [ZeroDivisionError, SystemExit])
def test_a_callback_that_raises_loses_nothing(tmp_path, error):
    def callback(row):
        if row["iteration"] == 4:
            raise error

    with pytest.raises(error):
        train(Scripted(), 50, tmp_path, callback)
    assert 4 <= bits(tmp_path)[0].iteration == len(rows(tmp_path))


def test_a_stalled_search_restarts_and_a_resume_comes_back_to_it(tmp_path):
    algo = Scripted(stalls_at=7, settings=ESSettings(population=4, restarts=2))
    whole = train(algo, 18, tmp_path / "whole", eval_every=5)
    log = rows(tmp_path / "whole")
    assert [row["return_min"] for row in log] == [4] * 7 + [8] * 7 + [16] * 4
    assert log[0]["return_max"] != log[7]["return_max"] != log[14]["return_max"]
    assert age(whole.agent) == 7

    train(algo, 7, tmp_path / "cut", eval_every=5)
    jaxes.resume(tmp_path / "cut", algo, iterations=18)
    assert rows(tmp_path / "cut") == log
    assert bits(tmp_path / "cut") == bits(tmp_path / "whole")


def test_vmapped_seeds_equal_separate_runs_and_each_stops_by_itself(tmp_path):
    algo, options = Scripted(seed_bonus=30), {"eval_every": 2, "target_return": 35}
    seen = []
    jaxes.train_seeds(algo, 3, 3, tmp_path / "all", seen.append, seed=4, **options)
    assert sorted(row["seed"] for row in seen) == [4, 4, 4, 5, 5, 5, 6, 6, 6]
    assert {row["seeds_at_once"] for row in seen} == {3}
    together = jaxes.resume(tmp_path / "all", algo, iterations=50)
    assert len({result.iteration for result in together}) > 1
    for result in together:
        alone = train(algo, 50, tmp_path / str(result.seed), seed=result.seed, **options)
        assert result.folder == tmp_path / "all" / f"seed-{result.seed}"
        assert rows(result.folder) == [pytest.approx(row) for row in rows(alone.folder)]
        assert (result.stopped_by, result.seeds_at_once) == ("target_return", 3)
    best = max(together, key=lambda result: result.eval_return)
    assert age(jaxes.load(tmp_path / "all")) == age(best.agent)


def test_seeds_that_restart_take_turns():
    algo = Scripted(stalls_at=2, settings=ESSettings(population=4, restarts=1))
    seen = []
    jaxes.train_seeds(algo, 2, 3, callback=seen.append, progress=False)
    assert [(row["seed"], row["return_min"]) for row in seen] == [
        (seed, population) for seed in (0, 1) for population in (4, 4, 8)
    ]
    assert not any("seeds_at_once" in row for row in seen)


def test_a_run_starts_from_the_agent_of_another(tmp_path):
    first = train(Scripted(), 5, tmp_path / "first")
    assert age(train(Scripted(), 3, init_from=tmp_path / "first").agent) == 8
    assert age(train(Scripted(), 2, init_from=first.agent).agent) == 7


def test_tensorboard_gets_every_iteration(tmp_path):
    train(Scripted(), 4, tmp_path, tensorboard=True)
    data, returns = next((tmp_path / "tensorboard").iterdir()).read_bytes(), {}
    while data:  # a TFRecord: length, checksum, event, checksum
        size = int.from_bytes(data[:8], "little")
        event, data = Event.FromString(data[12 : 12 + size]), data[16 + size :]
        for value in event.summary.value:
            if value.tag == "return_mean":
                returns[event.step] = value.simple_value
    assert returns == {2: -2, 3: -3, 4: -4}


def test_with_no_folder_nothing_is_written(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert age(train(Scripted(), 3).agent) == 3
    assert not list(tmp_path.iterdir())


def test_a_job_that_cannot_fit_is_refused_before_it_runs(tmp_path):
    with pytest.raises(jaxes.JaxesError, match="GiB of memory"):
        jaxes.train_seeds(Scripted(settings=ESSettings(population=2**30)), 1000, 1)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"iterations": 0}, "iterations must be"),
        ({"target": 3}, "did you mean 'target_return'"),
        ({"tensorboard": True}, "out="),
        ({"seeds": 2}, "train_seeds"),
        ({"callback": "print"}, "callback must be"),
        ({"target_return": "high"}, "target_return must be"),
    ],
)
def test_mistakes(options, message):
    with pytest.raises(jaxes.JaxesError, match=message):
        jaxes.train(Scripted(), **options)


@pytest.mark.parametrize(
    ("each", "budget", "iterations"),
    [(7, 1, 1), (7, 2100, 300), (7, 2101, 301), (2**30, 1e10, 10)],
)
def test_a_budget_ends_at_the_first_iteration_that_uses_it_up(each, budget, iterations):
    result = train(Scripted(env_steps=each), env_steps=budget)
    assert (result.iteration, result.env_steps) == (iterations, each * iterations)
    assert result.stopped_by == "env_steps"


def test_a_new_length_replaces_the_old_one_in_either_unit(tmp_path):
    assert train(Scripted(), 3, tmp_path, env_steps=70).stopped_by == "iterations"
    assert jaxes.resume(tmp_path, Scripted(), env_steps=30).iteration == 5
    assert jaxes.resume(tmp_path, Scripted(), iterations=8).env_steps == 56
    for budget in (0, 2.5, True, "many", float("nan")):
        with pytest.raises(jaxes.JaxesError, match="env_steps must be a whole number"):
            train(Scripted(), env_steps=budget)
