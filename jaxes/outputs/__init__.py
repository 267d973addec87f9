"""What is made from a run: plots, videos and exported models."""
