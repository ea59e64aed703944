"""Scores of a prediction against masks or boxes."""
