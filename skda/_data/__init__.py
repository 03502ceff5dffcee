"""Users' input, and the types that it is read into."""
