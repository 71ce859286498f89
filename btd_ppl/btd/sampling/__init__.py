"""BTD as NUTS, SVI and ArviZ see it, and its Gibbs sampler."""
