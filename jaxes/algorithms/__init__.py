"""Training algorithms, each a pure `init` and `step`."""
