"""Plots of importances, trees and learning curves. Each imports its library when first called."""

from gpuboost.plotting.curves import plot_learning_curve
from gpuboost.plotting.graph import to_graphviz
from gpuboost.plotting.importance import plot_importance
from gpuboost.plotting.tree import plot_tree

__all__ = ["plot_importance", "plot_learning_curve", "plot_tree", "to_graphviz"]
