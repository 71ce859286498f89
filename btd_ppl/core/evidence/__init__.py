"""The evidence for a rank, and probabilities of structures: what BTD and PTA share of them."""
