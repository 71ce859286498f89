"""Low-rank terms: their scales and rotation, what prunes them, and the starts and moves that propose them."""
