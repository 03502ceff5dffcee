"""The augmented DAG of a label that is a quantity, with linear-Gaussian mechanisms."""
