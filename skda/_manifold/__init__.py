"""Reconstruction of a new domain on the sources' manifold (Stojanov et al. 2019)."""

from skda._manifold.classifier import ManifoldReconstructionClassifier

__all__ = ["ManifoldReconstructionClassifier"]
