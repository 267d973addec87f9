"""`jaxes.export`: an agent as an ONNX model, which runs without JAX."""

import importlib.util
import re
from pathlib import Path
from typing import Any

import jax
import numpy as np
from jax.extend.core import jaxpr_as_fun

from jaxes.envs.spaces import Discrete, zeros
from jaxes.errors import JaxesError
from jaxes.outputs.files import MODEL_TYPES, PathLike, checked_output, replacing
from jaxes.policies import Agent

_CHECKED_OBSERVATIONS = 16


@jax.default_matmul_precision("highest")  # a GPU's default, TF32, would fail the comparison
def export(agent: Agent, out: PathLike) -> Path:
    """Write `agent.act`, with its normalisation and action scaling, for a batch of any size.

    The inputs are `obs` and, if it is recurrent, `carry`. The outputs are `action` and
    `next_carry`. A Dict or Tuple has one for each part, such as `obs_NAME` or `action_0`; only the
    keys that the policy sees are inputs. onnxruntime checks the model before it is written.
    """
    path = checked_output(out, MODEL_TYPES)
    if not importlib.util.find_spec("jax2onnx"):
        raise JaxesError("export needs jax2onnx; install jaxes with its extra, jaxes[export]")
    example = (zeros(agent.policy.seen_space), agent.initial_carry())
    inputs = _names("obs", example[0]) + _names("carry", example[1])
    outputs = _names("action", agent.policy.action_space) + _names("next_carry", example[1])
    # Traced first, because jax2onnx replaces parts of jax.numpy and flax while it traces.
    traced = jax.make_jaxpr(agent.act)(*example)
    act = jax.vmap(jaxpr_as_fun(traced))
    samples = _samples(agent)
    expected = jax.jit(act)(*samples)
    try:
        model = _convert(act, traced.in_avals, inputs, outputs)
        given = _run(model, dict(zip(inputs, samples, strict=True)))
    except Exception as error:  # the converter and the runtime raise errors of many types
        cause = (str(error).splitlines() or [type(error).__name__])[0]
        raise JaxesError(f"jax2onnx cannot convert this policy: {cause}") from error
    for name, ours, theirs in zip(outputs, expected, given, strict=True):
        if theirs.shape != ours.shape or not np.allclose(theirs, ours, rtol=1e-3, atol=1e-3):
            raise JaxesError(f"jax2onnx's model gives another {name} than the agent; none is saved")
    with replacing(path) as partial:
        partial.write_bytes(model)
    return path


def _convert(act: Any, types: list[Any], inputs: list[str], outputs: list[str]) -> bytes:
    from jax2onnx import to_onnx

    model = to_onnx(
        act,
        [jax.ShapeDtypeStruct(("batch", *x.shape), x.dtype) for x in types],
        model_name="jaxes_agent",
        input_names=inputs,
        output_names=outputs,
    )
    return bytes(model.SerializeToString())


def _run(model: bytes, feeds: dict[str, np.ndarray]) -> list[np.ndarray]:
    import onnxruntime

    session = onnxruntime.InferenceSession(model, providers=["CPUExecutionProvider"])
    return list(session.run(None, feeds))


def _samples(agent: Agent) -> list[np.ndarray]:
    """Random observations and carries, as the model's inputs."""
    random, count = np.random.default_rng(0), _CHECKED_OBSERVATIONS

    def observations(space: Any) -> np.ndarray:
        if isinstance(space, Discrete):
            return random.integers(space.start, space.start + space.n, count, np.int32)
        values = random.normal(size=(count, *space.shape))
        return values.clip(space.low, space.high).astype(space.dtype)

    spaces, carry = agent.policy.seen_space, agent.initial_carry()
    return [observations(space) for space in jax.tree.leaves(spaces)] + [
        random.uniform(size=(count, *x.shape)).astype(x.dtype) for x in jax.tree.leaves(carry)
    ]


def _names(stem: str, tree: Any) -> list[str]:
    paths = (jax.tree_util.keystr(path) for path, _ in jax.tree.leaves_with_path(tree))
    return ["_".join([stem, *re.findall(r"\w+", path)]) for path in paths]
