"""Domain adaptation as inference on an augmented DAG (Zhang et al. 2020)."""
