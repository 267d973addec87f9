import errno
import json
import resource
import shutil
import tomllib

import numpy as np
import pytest
import tomli_w
from hypothesis import given, settings
from hypothesis import strategies as st

import jaxes
from jaxes.storage import checkpoints, metrics
from jaxes.storage.checkpoints import Checkpoint, Progress
from jaxes.storage.folder import RunFolder
from tests.scripted import Scripted, age, bits, rows


@pytest.fixture(scope="module")
def originals(tmp_path_factory):
    """A run of 8 iterations with older checkpoints, and one of 12."""
    root = tmp_path_factory.mktemp("originals")
    jaxes.train(Scripted(), 8, root / "short", eval_every=3, checkpoint_seconds=0)
    jaxes.train(Scripted(), 12, root / "whole", eval_every=3)
    return root


@pytest.fixture
def run(originals, tmp_path):
    return shutil.copytree(originals / "short", tmp_path / "50% é #1? moved [here]")


def newest(run):
    return max((run / "checkpoints").iterdir())


def small(iteration, size=4):
    noise = np.random.default_rng(0).random(size)
    return Checkpoint({}, Progress(iteration), {"x": noise}, {}, {"w": noise[:2]}, 1.0)


def test_a_moved_run_resumes_exactly_and_drops_lines_after_its_checkpoint(run, originals):
    with (run / "metrics.jsonl").open("a") as log:
        log.write('{"iteration": 9, "env_steps": 63}\n{"iteration": 10, "en')
    (run / "checkpoints" / ".partial").mkdir()
    (newest(run) / "arrays" / ".DS_Store").write_text("left by a file browser")
    seen = []
    jaxes.resume(run, Scripted(), seen.append, iterations=12)
    assert [row["iteration"] for row in seen] == [9, 10, 11, 12]
    assert rows(run) == rows(originals / "whole")
    assert bits(run) == bits(originals / "whole")
    assert len(list((run / "checkpoints").iterdir())) == 3


def test_a_run_killed_before_its_first_checkpoint_starts_again(run, originals):
    shutil.rmtree(run / "checkpoints")
    with pytest.raises(jaxes.JaxesError, match="no checkpoint yet"):
        jaxes.load(run)
    jaxes.resume(run, Scripted(), iterations=12)
    assert rows(run) == rows(originals / "whole")


def test_a_damaged_newest_checkpoint_costs_nothing_and_is_named(run, originals, caplog):
    broken = newest(run)
    (broken / "manifest.json").write_text("")
    assert age(jaxes.load(run)) < 8
    assert f"{broken} is damaged" in caplog.text
    jaxes.resume(run, Scripted(), iterations=12)
    assert bits(run) == bits(originals / "whole")
    assert rows(run) == rows(originals / "whole")
    assert broken.with_suffix(".damaged").is_dir()


def test_saving_is_silent(tmp_path, caplog):
    checkpoints.save(tmp_path, small(1))
    assert checkpoints.latest(tmp_path).progress.iteration == 1
    assert caplog.text == ""


@settings(max_examples=25)
@given(data=st.data(), harm=st.sampled_from(["flip", "cut", "remove"]))
def test_any_harm_to_any_file_is_noticed(tmp_path_factory, data, harm):
    root = tmp_path_factory.mktemp("harmed")
    for iteration in (1, 2):
        checkpoints.save(root, small(iteration))
    files = sorted(p for p in max(root.iterdir()).rglob("*") if p.is_file() and p.stat().st_size)
    file = files[data.draw(st.integers(0, 99)) % len(files)]
    content = bytearray(file.read_bytes())
    place = data.draw(st.integers(0, 9999)) % len(content)
    content[place] ^= 1
    file.write_bytes(content if harm == "flip" else content[:place])
    if harm == "remove":
        file.unlink()
    assert checkpoints.latest(root).progress.iteration == 1


def test_with_every_checkpoint_damaged_the_log_is_left_alone(run):
    before = rows(run)
    for manifest in run.glob("checkpoints/*/manifest.json"):
        manifest.unlink()
    with pytest.raises(jaxes.JaxesError, match=r"every checkpoint .* is damaged"):
        jaxes.resume(run, Scripted(), iterations=12)
    assert rows(run) == before


def test_another_format_is_refused_and_not_taken_for_damage(run):
    manifest = newest(run) / "manifest.json"
    manifest.write_text(json.dumps({"format": 3, "checksum": "of another kind"}))
    with pytest.raises(jaxes.JaxesError, match="format 3"):
        jaxes.resume(run, Scripted())


def test_a_write_that_the_system_refuses_is_an_os_error_and_leaves_the_rest(tmp_path):
    checkpoints.save(tmp_path, small(1))
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (2**22, limits[1]))
    try:
        with pytest.raises(OSError, match="too large"):
            checkpoints.save(tmp_path, small(2, size=2**20))
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert [path.name for path in tmp_path.iterdir()] == ["0000000001"]
    assert checkpoints.latest(tmp_path).progress.iteration == 1


def test_a_checkpoint_with_no_room_is_not_begun(tmp_path, monkeypatch):
    nearly_full = shutil.disk_usage(tmp_path)._replace(free=2**20)
    monkeypatch.setattr(shutil, "disk_usage", lambda path: nearly_full)
    checkpoints.save(tmp_path, small(1))
    with pytest.raises(OSError, match="No space"):
        checkpoints.save(tmp_path, small(2, size=2**17))
    assert [path.name for path in tmp_path.iterdir()] == ["0000000001"]


@pytest.mark.parametrize("writer", [(checkpoints, "_write_arrays"), (metrics, "append")])
def test_a_full_disk_stops_the_run_and_says_what_is_safe(run, originals, monkeypatch, writer):
    def full(*arguments):
        raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr(*writer, full)
        with pytest.raises(jaxes.JaxesError, match=r"No space.*iteration 8 is safe.*jaxes resume"):
            jaxes.resume(run, Scripted(), iterations=12)
    jaxes.resume(run, Scripted())
    assert rows(run) == rows(originals / "whole")


@pytest.fixture(scope="module")
def two_seeds(tmp_path_factory):
    folder = tmp_path_factory.mktemp("two_seeds")
    jaxes.train_seeds(Scripted(), 2, 3, folder)
    return folder


def test_a_full_disk_under_several_seeds_advises_resuming_them_all(
    two_seeds, tmp_path, monkeypatch
):
    def full(*arguments):
        raise OSError(errno.ENOSPC, "No space left on device")

    run = shutil.copytree(two_seeds, tmp_path / "run")
    monkeypatch.setattr(metrics, "append", full)
    with pytest.raises(jaxes.JaxesError, match=f"`jaxes resume {run}`"):
        jaxes.resume(run, Scripted(), iterations=4)


def edit(run, **changes):
    file = run / "config.toml"
    file.write_text(tomli_w.dumps(tomllib.loads(file.read_text()) | changes))


@pytest.mark.parametrize(
    "change",
    [
        {"max_steps": 9},
        {"env": "gymnax:CartPole-v1"},
        {"env_args": {"g": 1.0}},
        {"activation": "relu"},
        {"eval_episodes": 5},
        {"seed": 1},
        {"seeds": 2},
        {"sigma": 0.3},
    ],
    ids=lambda change: next(iter(change)),
)
def test_an_edited_setting_is_refused_by_name_and_nothing_is_lost(run, change):
    before = rows(run), bits(run)
    edit(run, **change)
    for use in (jaxes.resume, jaxes.load):
        with pytest.raises(jaxes.JaxesError, match=rf"\b{next(iter(change))} .*undo the edit"):
            use(run)
    assert (rows(run), bits(run)) == before


@pytest.mark.parametrize("change", [{"max_steps": 9}, {"seed": 1}, {"seeds": 1}])
def test_an_edit_is_refused_under_several_seeds_too(two_seeds, tmp_path, change):
    edit(run := shutil.copytree(two_seeds, tmp_path / "run"), **change)
    with pytest.raises(jaxes.JaxesError, match="undo the edit"):
        jaxes.resume(run, Scripted())


def test_what_a_resume_may_change_may_also_be_edited(run, originals):
    edit(run, iterations=12, target_return=99, time_limit=1e6, checkpoint_seconds=5, engine="auto")
    jaxes.resume(run, Scripted())
    assert rows(run) == rows(originals / "whole")


def test_a_run_is_never_overwritten(run):
    with pytest.raises(jaxes.JaxesError, match=r"`jaxes resume '.*moved \[here\]'`"):
        jaxes.train(Scripted(), 3, run)
    assert len(rows(run)) == 8


def test_two_runs_cannot_write_to_one_folder(run, tmp_path):
    with RunFolder(run).locked(), pytest.raises(jaxes.JaxesError, match="another process"):
        jaxes.resume(run, Scripted(), iterations=12)
    with RunFolder(tmp_path).locked(), pytest.raises(jaxes.JaxesError, match="another process"):
        jaxes.train(Scripted(), 3, tmp_path)


def test_a_total_below_what_is_done_changes_nothing(run):
    config = (run / "config.toml").read_text()
    with pytest.raises(jaxes.JaxesError, match="has done 8 iterations"):
        jaxes.resume(run, Scripted(), iterations=5)
    assert (run / "config.toml").read_text() == config


def test_loading_unpickles_nothing(run, monkeypatch):
    for name in ("load", "loads", "Unpickler"):
        monkeypatch.setattr(f"pickle.{name}", None)
    assert age(jaxes.load(run)) == 8
