"""Dice of each recipe on public data sets."""
