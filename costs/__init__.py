"""Counts what a GPU would pay, without a GPU. See docs/costs.md."""
