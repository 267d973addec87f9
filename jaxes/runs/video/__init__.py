"""Videos of an agent, made without a display."""

from jaxes.runs.video.api import render

__all__ = ["render"]
