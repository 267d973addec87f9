"""Change something that the whole process shares, for the length of a `with` block."""

import contextlib
from collections.abc import Iterator, MutableMapping
from typing import Any


@contextlib.contextmanager
def replaced(shared: MutableMapping[str, Any], **values: Any) -> Iterator[None]:
    """Set `values` in `shared`, such as `os.environ` or `vars(module)`, then undo that."""
    before = {name: shared[name] for name in values if name in shared}
    shared.update(values)
    try:
        yield
    finally:
        for name in values.keys() - before.keys():
            shared.pop(name, None)
        shared.update(before)
