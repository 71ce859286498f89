"""From samples to the best ranks and loadings."""
