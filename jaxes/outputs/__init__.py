"""The files that are made from a run: plots, videos and exported models."""
