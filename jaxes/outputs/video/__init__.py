"""Videos of an agent, made without a display, and a live window."""

from jaxes.outputs.video.api import render
from jaxes.outputs.video.window import watch
