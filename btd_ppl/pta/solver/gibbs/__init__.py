"""A blocked Gibbs sampler for `pta_model`, with the cores as auxiliary variables."""
