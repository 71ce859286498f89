"""The four hyperparameters that the model and the variational solver share."""

from dataclasses import asdict, dataclass

from btd_ppl.core.arguments import positive_number

MEAN_STD = 10.0  # of the prior on each entry of the mean, where gaps make that a site


@dataclass(frozen=True)
class PTAPriors:
    """Shapes and rates of the two Gamma priors, for centred samples scaled to unit variance.

    alpha ~ Gamma(column_shape, column_rate) is the precision of one column of loadings, and
    tau ~ Gamma(noise_shape, noise_rate) is the noise precision.
    """

    column_shape: float = 1e-3
    column_rate: float = 1e-6
    noise_shape: float = 1e-3
    noise_rate: float = 1e-6

    def __post_init__(self) -> None:
        for name, value in asdict(self).items():
            positive_number(f"PTAPriors.{name}", value)


VAGUE = PTAPriors()
