"""Plots. Each takes an `ax`, and imports matplotlib when it is called."""

from skda._comparison.plot import plot_comparison
from skda.plotting._graph import plot_graph
from skda.plotting._images import plot_images
from skda.plotting._manifold import plot_manifold
from skda.plotting._shifts import plot_shifts

__all__ = ["plot_comparison", "plot_graph", "plot_images", "plot_manifold", "plot_shifts"]
