import numpy as np
import pytest
from PIL import Image
from scipy import stats

import jaxes
from jaxes.outputs.confidence import mean_and_margin
from jaxes.outputs.curves import combined, smoothed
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
    heights = band.get_paths()[0].vertices[:, 1]
    assert (heights.min(), heights.max()) == (20, 150)  # the t interval would reach -10 and 224
    assert Image.open(tmp_path / "curves.png").format == "PNG"


@pytest.mark.parametrize("seeds", [2, 3, 30])
def test_a_band_is_students_interval_as_far_as_the_seeds_reach(seeds):
    values = np.random.default_rng(seeds).exponential(size=(seeds, 400))
    band = combined([(np.arange(400.0), y) for y in values])
    low, high = stats.ttest_1samp(values, 0).confidence_interval(0.95)
    np.testing.assert_allclose(band.low, np.maximum(low, values.min(axis=0)))
    np.testing.assert_allclose(band.high, np.minimum(high, values.max(axis=0)))


def test_smoothing_is_a_centred_mean_that_leaves_a_line_where_it_is():
    np.testing.assert_allclose(smoothed(np.array([3.0, 0, 6, 0, 9]), 3), [3, 3, 2, 5, 9])
    for window in (1, 2, 7, 1000):
        np.testing.assert_allclose(smoothed(np.arange(20.0), window), np.arange(20))


def test_logarithmic_axes_keep_negative_returns(tmp_path):
    options = {"against": "steps", "log_x": True, "log_y": True}
    (rising,) = jaxes.plot(write_run(tmp_path / "up", slope=1), **options).axes
    (falling,) = jaxes.plot(write_run(tmp_path / "down", slope=-1), **options).axes
    assert (rising.get_xscale(), rising.get_yscale()) == ("log", "log")
    assert falling.get_yscale() == "symlog" and falling.get_ylim()[0] <= -50


def test_labels_are_the_settings_that_differ_and_the_legend_hides_nothing(tmp_path):
    for sigma in (10.0, 2.0, 0.5):
        write_run(tmp_path / f"s={sigma}", 1, sigma=sigma, population=8, eval_every=int(sigma) + 1)
    write_run(tmp_path / "t", 1, algo="ppo", hidden=[8, 8], env_args={"g": "$^^$"})
    write_run(tmp_path / "u", 1, algo="ppo", hidden=[], discount=0.9)
    figure = jaxes.plot(tmp_path)
    (legend,) = figure.legends
    assert [text.get_text() for text in legend.get_texts()] == [
        *(f"openai-es, sigma={sigma}" for sigma in (0.5, 2.0, 10.0)),
        "ppo, g=$^^$, hidden=8x8",
        "ppo, hidden=[], discount=0.9",
    ]
    figure.draw_without_rendering()
    box = legend.get_window_extent()
    assert box.x0 >= 0 and box.x1 <= figure.bbox.x1
    assert not any(box.overlaps(panel.get_tightbbox()) for panel in figure.axes)


def test_a_folders_name_stays_text(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    name = write_run(tmp_path / "_a$^^$", slope=1).name
    (text,) = jaxes.plot(name, "curve.png").legends[0].get_texts()
    assert text.get_text() == "_a$^^$ (openai-es)"


def test_mistakes(tmp_path):
    run = write_run(tmp_path / "run", slope=1)
    with pytest.raises(jaxes.JaxesError, match="did you mean 'return_mean'"):
        jaxes.plot(run, metric="return_men")
    with pytest.raises(jaxes.JaxesError, match="no eval_return yet"):
        jaxes.plot(run, metric="eval_return")
    with pytest.raises(jaxes.JaxesError, match="as many labels"):
        jaxes.plot(run, labels=["a", "b"])
