"""The user's code as bytes, for the workers."""

import io
import types
from typing import Any

import cloudpickle


def dumps(value: Any) -> bytes:
    file = io.BytesIO()
    _Pickler(file).dump(value)
    return file.getvalue()


class _Pickler(cloudpickle.Pickler):
    """A pickler that drops a function's annotations if they name what only a type checker has."""

    def reducer_override(self, obj: Any) -> Any:
        try:
            return super().reducer_override(obj)
        except NameError:
            bare = types.FunctionType(
                obj.__code__, obj.__globals__, obj.__name__, obj.__defaults__, obj.__closure__
            )
            bare.__kwdefaults__, bare.__dict__ = obj.__kwdefaults__, obj.__dict__
            return super().reducer_override(bare)
