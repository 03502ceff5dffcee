"""Small tools that know nothing of domains."""
