import psutil
import pytest

from jaxes.settings.machine import allowed_memory


@pytest.mark.parametrize(
    ("groups", "files", "expected"),
    [
        ("0::/job/step", {"job/step/memory.max": "max\n", "job/memory.max": "4096\n"}, 4096),
        ("4:memory:/job\n1:cpu:/", {"memory/job/memory.limit_in_bytes": "512\n"}, 512),
        ("0::/", {"memory.max": f"{2**63}\n"}, psutil.virtual_memory().total),
    ],
)
def test_the_tightest_control_group_limits_memory(groups, files, expected, tmp_path):
    files = {f"sys/fs/cgroup/{name}": text for name, text in files.items()}
    for name, text in (files | {"proc/self/cgroup": groups}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    assert allowed_memory(tmp_path) == expected
