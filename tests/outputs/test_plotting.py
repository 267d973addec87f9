import numpy as np
import pytest
from PIL import Image
from scipy import stats

import jaxes
from jaxes.outputs.confidence import mean_and_margin
from jaxes.storage import metrics
from jaxes.storage.config import Config
from jaxes.storage.folder import RunFolder


def write_run(path, slope, length=5, **values):
    """Its return is `slope` times its steps."""
    path.mkdir()
    RunFolder(path, Config.from_values({"env": "gymnax:x"} | values)).write_config()
    lines = [
        {"iteration": n, "env_steps": 10 * n, "seconds": n / 2, "return_mean": slope * 10 * n}
        for n in range(1, length + 1)
    ]
    metrics.append(path / "metrics.jsonl", [lines[0] | {"return_mean": None}, *lines[1:]])
    return path


def test_the_interval_is_students():
    values = np.random.default_rng(0).normal(size=5)
    mean, margin = mean_and_margin(values)
    expected = stats.ttest_1samp(values, 0).confidence_interval(0.95)
    assert (mean - margin, mean + margin) == pytest.approx(tuple(expected))


def test_seeds_make_one_curve_with_a_band_and_other_settings_another(tmp_path):
    runs = [write_run(tmp_path / f"s{n}", slope=n, length=4 + n, seed=n) for n in (1, 2, 3)]
    other = write_run(tmp_path / "other", slope=9, sigma=0.5)
    with (other / "metrics.jsonl").open("a") as log:
        log.write('{"iteration": 6, "env_st')  # it is still running
    by_steps, by_time = jaxes.plot([*runs, other], tmp_path / "curves.png").axes

    mean, single = by_steps.lines
    assert (mean.get_xdata()[0], mean.get_xdata()[-1]) == (20, 50)
    np.testing.assert_allclose(mean.get_ydata(), 2 * mean.get_xdata())
    np.testing.assert_allclose(single.get_ydata(), [180, 270, 360, 450])
    np.testing.assert_allclose(by_time.lines[1].get_xdata(), [1, 1.5, 2, 2.5])
    (band,) = by_steps.collections
    assert band.get_paths()[0].vertices[:, 1].max() == pytest.approx(100 + 4.30265 * 50 / 3**0.5)
    assert Image.open(tmp_path / "curves.png").format == "PNG"


def test_a_folders_name_stays_text(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    name = write_run(tmp_path / "_a$^^$", slope=1).name
    (text,) = jaxes.plot(name, "curve.png").axes[1].get_legend().get_texts()
    assert text.get_text() == "_a$^^$ (openai-es)"


def test_mistakes(tmp_path):
    run = write_run(tmp_path / "run", slope=1)
    with pytest.raises(jaxes.JaxesError, match="did you mean 'return_mean'"):
        jaxes.plot(run, metric="return_men")
    with pytest.raises(jaxes.JaxesError, match="no eval_return yet"):
        jaxes.plot(run, metric="eval_return")
    with pytest.raises(jaxes.JaxesError, match="as many labels"):
        jaxes.plot(run, labels=["a", "b"])
