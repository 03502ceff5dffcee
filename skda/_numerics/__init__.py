"""Numerical code that several methods share. It works on arrays, and knows no estimator."""
