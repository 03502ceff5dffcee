"""The `Expert` interface, and the experts that serve every method."""
