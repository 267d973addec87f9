"""Messages between a parent and one of its workers."""

import itertools
import mmap
import os
import pickle
from multiprocessing.connection import Connection
from typing import Any

_SMALLEST_SHARED = 1024  # bytes; a smaller array is cheaper to send inside its message


class Channel:
    """A socket for messages, and shared memory for the arrays in them.

    The memory is a file with no name, so it cannot outlive the two processes. They take turns:
    one sends arrays only after it has received the other's.
    """

    def __init__(self, socket: Connection, memory: int) -> None:
        self.socket, self._file = socket, memory
        self._mapped = memoryview(b"")

    def send(self, message: Any) -> None:
        shared: list[memoryview] = []

        def stays_inside(array: pickle.PickleBuffer) -> bool:
            small = array.raw().nbytes < _SMALLEST_SHARED
            shared.extend([] if small else [array.raw()])
            return small

        body = pickle.dumps(message, 5, buffer_callback=stays_inside)
        sizes = [array.nbytes for array in shared]
        for place, array in zip(self._places(sizes), shared, strict=True):
            place[:] = array
        self.socket.send((body, sizes))

    def receive(self) -> Any:
        body, sizes = self.socket.recv()
        return pickle.loads(body, buffers=map(bytearray, self._places(sizes)))

    def close(self) -> None:
        self._mapped = memoryview(b"")
        self.socket.close()
        os.close(self._file)

    def _places(self, sizes: list[int]) -> list[memoryview]:
        if (needed := sum(sizes)) > len(self._mapped):
            if needed > os.fstat(self._file).st_size:
                os.ftruncate(self._file, 2 * needed)
            self._mapped = memoryview(mmap.mmap(self._file, 0))
        starts = itertools.accumulate(sizes, initial=0)
        return [self._mapped[start:end] for start, end in itertools.pairwise(starts)]
