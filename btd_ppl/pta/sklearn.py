"""PTA as a scikit-learn transformer. It needs the extra: pip install "btd-ppl[sklearn]"."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils.validation import check_array, check_is_fitted, validate_data

from btd_ppl.core.arguments import whole_numbers
from btd_ppl.observations.samples_products import multiply
from btd_ppl.pta.fit import fit_pta
from btd_ppl.pta.options import RankOption


class PTA(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):
    """Tensors in, flattened cores out. Options not listed here are `fit_pta`'s, and `fit_` is its result.

    Args:
        shape: Fold each flat row of X into a tensor of this shape, in C order.
        whiten: Give each feature unit prior variance. Otherwise features keep the data's units and distances,
            as in scikit-learn's PCA.
    """

    def __init__(
        self,
        ranks: RankOption = None,
        *,
        max_ranks: RankOption = None,
        variance: float | None = None,
        criterion: str = "bic",
        center: bool = True,
        noise: str = "auto",
        strategy: str = "auto",
        shape: Sequence[int] | None = None,
        whiten: bool = False,
    ) -> None:
        self.ranks = ranks
        self.max_ranks = max_ranks
        self.variance = variance
        self.criterion = criterion
        self.center = center
        self.noise = noise
        self.strategy = strategy
        self.shape = shape
        self.whiten = whiten

    def fit(self, X: Any, y: Any = None) -> Self:
        options = {
            name: value for name, value in self.get_params().items() if name not in ("shape", "whiten")
        }
        # A fitted estimator is pickled and shared, and must not carry the training data with it.
        self.fit_ = replace(fit_pta(self._tensors(X, reset=True), progress=False, **options), data=None)
        self.ranks_ = self.fit_.ranks
        self._n_features_out = math.prod(self.ranks_)
        return self

    def transform(self, X: Any) -> np.ndarray:
        check_is_fitted(self)
        cores = multiply(self.fit_.transform(self._tensors(X)), self._roots(1))
        return cores.reshape(len(cores), self._n_features_out)

    def inverse_transform(self, X: Any) -> np.ndarray:
        check_is_fitted(self)
        features = check_array(X, ensure_min_features=0)
        if features.shape[1] != self._n_features_out:
            raise ValueError(f"X must have {self._n_features_out} features, got {features.shape[1]}")
        samples = self.fit_.inverse_transform(
            multiply(features.reshape(len(features), *self.ranks_), self._roots(-1))
        )
        return samples if self.shape is None else samples.reshape(len(samples), -1)

    def score_samples(self, X: Any) -> np.ndarray:
        """Each sample's log-likelihood."""
        check_is_fitted(self)
        return self.fit_.score(self._tensors(X))

    def score(self, X: Any, y: Any = None) -> float:
        """The mean log-likelihood."""
        return float(self.score_samples(X).mean())

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        tags.input_tags.three_d_array = True
        return tags

    def _tensors(self, X: Any, reset: bool = False) -> np.ndarray:
        if np.ma.is_masked(X):  # scikit-learn would drop the mask
            X = np.where(X.mask, np.nan, X.data)
        X = validate_data(self, X, reset=reset, allow_nd=True, ensure_all_finite="allow-nan")
        if self.shape is not None:
            shape = whole_numbers("shape", self.shape)
            if X.shape[1:] not in (shape, (math.prod(shape),)):
                raise ValueError(
                    f"shape {shape} needs rows of {math.prod(shape)} features, got X of shape {X.shape}"
                )
            return X.reshape(len(X), *shape)
        if not reset and X.shape[1:] != self.fit_.shape:  # the result would take it for one bare sample
            raise ValueError(f"X must be a stack of samples of shape {self.fit_.shape}, got {X.shape}")
        return X

    def _roots(self, power: int) -> list[np.ndarray]:
        """Each mode's (W'W)^(power / 2), whose power 1 gives cores the distances of their signals."""
        parts = [] if self.whiten else [np.linalg.svd(W, full_matrices=False)[1:] for W in self.fit_.loadings]
        return [turn.T * singular**power @ turn for singular, turn in parts]
