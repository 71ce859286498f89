"""BTD as NUTS, SVI and ArviZ see it."""
