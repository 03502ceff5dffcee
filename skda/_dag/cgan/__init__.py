"""The paper's latent-variable generators, as mechanisms for tables."""
