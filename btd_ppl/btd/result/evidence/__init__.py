"""The marginal likelihood of block terms, under any of the noise models."""
