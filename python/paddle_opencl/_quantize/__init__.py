"""Quantises a saved model after training, into one of plain ops that any Paddle can run."""
