import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from jaxes import JaxesError
from jaxes.settings.grid import at_point, folder_name, points_of
from jaxes.storage.sweeps import checked_grid


def test_text_and_arrays_become_each_settings_type():
    written = {"learning-rate": "1,1e-2", "hidden": "8,4x4,[2,3],[]", "env-arg.g": "5,(1,2),a"}
    assert checked_grid(written | {"population": np.arange(2, 4)}, {}) == {
        "learning_rate": [1.0, 0.01],
        "hidden": [(8,), (4, 4), (2, 3), ()],
        "env_args.g": [5, (1, 2), "a"],
        "population": [2, 3],
    }


def test_a_point_replaces_one_entry_of_a_table():
    values = {"env_args": {"g": 1, "m": 2}}
    assert at_point(values, {"env_args.g": 3}) == {"env_args": {"g": 3, "m": 2}}
    assert values["env_args"]["g"] == 1


@given(st.lists(st.floats(0, 1e9), min_size=1, max_size=4, unique=True), st.text())
def test_each_point_has_a_folder_of_its_own_inside_the_sweep(sigmas, text):
    grid = checked_grid({"sigma": sigmas, "rank": [0, 1], "activation": [text]}, {})
    names = {folder_name(point) for point in points_of(grid)}
    assert len(names) == math.prod(map(len, grid.values()))
    assert not set("".join(names)) & set("/\\*[]$ \0")


@pytest.mark.parametrize(
    ("grid", "message"),
    [
        ({}, "needs a grid"),
        ({"sigam": "1"}, "did you mean 'sigma'"),
        ({"sigma": "0.1,1e-1"}, "sigma=0.1 twice"),
        ({"sigma": "0.1,big"}, "sigma must be a number"),
        ({"sigma": 0.1}, "must list values"),
        ({"sigma": [abs]}, "plain values"),
        ({"env_args": "1"}, "env_args.KEY"),
        ({"x64": "true,false"}, "whole process"),
        ({"seeds": "1,2"}, "both in the grid and alone"),
        (dict.fromkeys(["seed", "rank"], range(101)), "10,201 points"),
    ],
)
def test_mistakes(grid, message):
    with pytest.raises(JaxesError, match=message):
        checked_grid(grid, {"seeds": 2})
