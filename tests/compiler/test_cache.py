from concurrent.futures import ThreadPoolExecutor

import pytest

from jaxes.compiler import cache
from jaxes.compiler.cache import cached
from jaxes.compiler.targets.toolchain import host


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("JAXES_CACHE_DIR", str(tmp_path))
    return tmp_path / "kernels"


def test_the_same_inputs_are_built_once():
    assert cached(lambda: b"first", "a", "b") == b"first"
    assert cached(lambda: b"second", "a", "b") == b"first"
    assert cached(lambda: b"third", "ab", "") == b"third"


def test_each_processor_has_its_own_entry(folder):
    source = "define void @f() { ret void }"
    host().compile(source)
    host()._replace(cpu="generic").compile(source)
    host()._replace(features="").compile(source)
    assert len(list(folder.iterdir())) == 3


@pytest.mark.parametrize("damage", [lambda b: b"", lambda b: b[:-1], lambda b: b[:-1] + b"?"])
def test_a_damaged_file_is_rebuilt(folder, damage):
    cached(lambda: b"code", "a")
    (path,) = folder.iterdir()
    path.write_bytes(damage(path.read_bytes()))
    assert cached(lambda: b"code", "a") == b"code"
    assert cached(pytest.fail, "a") == b"code"


def test_many_writers_at_once(folder):
    code = bytes(2**20)
    with ThreadPoolExecutor(8) as pool:
        assert set(pool.map(lambda _: cached(lambda: code, "a"), range(32))) == {code}
    assert len(list(folder.iterdir())) == 1


def test_a_folder_that_cannot_be_written_costs_nothing_but_time(folder):
    folder.write_text("a file in the folder's place")
    assert cached(lambda: b"code", "a") == b"code"


def test_the_folder_does_not_grow_for_ever(folder, monkeypatch):
    monkeypatch.setattr(cache, "_MOST_FILES", 3)
    for number in range(9):
        cached(lambda: b"code", str(number))
    assert len(list(folder.iterdir())) == 3
