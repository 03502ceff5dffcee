"""Mechanisms with tractable densities, for `AugmentedDAGClassifier`."""
