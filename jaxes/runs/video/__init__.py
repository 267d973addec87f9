"""Videos of an agent, made without a display, and a live window."""

from jaxes.runs.video.api import render
from jaxes.runs.video.window import watch

__all__ = ["render", "watch"]
