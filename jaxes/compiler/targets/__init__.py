"""Machine code for a program, and the way XLA calls it."""
