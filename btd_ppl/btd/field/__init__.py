"""A Gaussian random field whose covariance is a Kronecker product, seen through weighted noise and gaps."""
