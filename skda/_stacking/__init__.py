"""Stacking over domains: experts are weighted by their results on held-out sources."""
