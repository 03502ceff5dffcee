"""Adaptation to a domain whose rows arrive in chunks."""
