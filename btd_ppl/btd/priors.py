"""The six hyperparameters that the model and the solver share."""

from dataclasses import asdict, dataclass

from btd_ppl.core.arguments import positive_number


@dataclass(frozen=True)
class BTDPriors:
    """Shapes and rates of the three Gamma priors, for data scaled to unit RMS.

    delta ~ Gamma(psi, tau) governs columns, rho ~ Gamma(mu, nu) governs terms, and
    beta ~ Gamma(kappa, theta) is the noise precision. The defaults are the paper's vague values.
    """

    psi: float = 1e-6
    tau: float = 1e-6
    mu: float = 1e-6
    nu: float = 1e-6
    kappa: float = 1e-6
    theta: float = 1e-6

    def __post_init__(self) -> None:
        for name, value in asdict(self).items():
            positive_number(f"BTDPriors.{name}", value)


VAGUE = BTDPriors()
