"""Rounds of boosting, over any back end's primitives."""
