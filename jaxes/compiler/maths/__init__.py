"""Functions made of plain arithmetic, so that every lane computes them at once."""
