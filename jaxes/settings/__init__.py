"""Hyperparameters as plain values. Nothing here imports JAX, so the command's help is instant."""
