"""The training loop: advance, evaluate and stop, for many seeds and many processes."""
