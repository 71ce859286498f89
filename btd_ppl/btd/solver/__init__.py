"""From observations to the best posterior."""
