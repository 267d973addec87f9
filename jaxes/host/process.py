"""The parent's handle on one worker process: its start, its channel and its end."""

import contextlib
import multiprocessing
import os
import signal
import subprocess
import sys
import tempfile

from jaxes.host.channel import Channel

# Not `multiprocessing`'s spawn, which would run the user's script again. Ctrl-C and SIGTERM reach
# the whole process group, and the parent needs its workers to finish the iteration and save.
_PROGRAM = """
import signal, sys
for name in (signal.SIGINT, signal.SIGTERM):
    signal.signal(name, signal.SIG_IGN)
descriptors, sys.path[:] = map(int, sys.argv[1:4]), sys.argv[4:]
from jaxes.host.worker import serve
serve(*descriptors)
"""
_THREAD_COUNTS = ("PJRT_NPROC", "OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "OPENCV_FOR_THREADS_NUM")
_ENVIRONMENT = dict.fromkeys(_THREAD_COUNTS, "1") | {
    "JAX_PLATFORMS": "cpu",
    "JAX_NUM_CPU_DEVICES": "1",
    # The second makes one kernel of a small policy's loop, which is then 2 to 6 times as fast.
    "XLA_FLAGS": "--xla_cpu_multi_thread_eigen=false "
    "--xla_backend_extra_options=xla_cpu_small_while_loop_byte_threshold=200000",
    "PYTHONUNBUFFERED": "1",
}


class Process:
    """A worker process, with its channel and the numbers of the residents that it holds."""

    def __init__(self) -> None:
        ours, theirs = multiprocessing.Pipe()
        lifeline, self._lifeline = os.pipe()
        memory = _nameless_file()
        shared = (theirs.fileno(), memory, lifeline)
        self._popen = subprocess.Popen(
            [sys.executable, "-P", "-c", _PROGRAM, *map(str, (*shared, *sys.path))],
            stdin=subprocess.DEVNULL,
            pass_fds=shared,
            env=os.environ | _ENVIRONMENT,
        )
        theirs.close()
        os.close(lifeline)
        self.channel = Channel(ours, memory)
        self.residents: set[int] = set()

    def cause_of_death(self) -> str:
        """For a worker that has closed its socket."""
        with contextlib.suppress(subprocess.TimeoutExpired):
            self._popen.wait(5)
        status = self._popen.returncode or 0
        if status < 0:
            return f"it was killed by signal {-status} ({signal.strsignal(-status)})"
        return f"it exited with status {status}"

    def end(self) -> None:
        self._popen.kill()
        self._popen.wait()
        self.channel.close()
        os.close(self._lifeline)


def _nameless_file() -> int:
    with tempfile.TemporaryFile() as file:
        return os.dup(file.fileno())
