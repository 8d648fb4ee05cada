"""How many patients are enough: Riley et al. 2019 (development) and 2021 (validation), by integration."""

import math

import numpy as np
from scipy.special import expit, log_expit, logit, ndtri

from oncotriage.stats.arrays import Floats
from oncotriage.stats.estimate import Z95

Z = 1.96  # as rounded in the papers
NORMAL_POINTS = np.linspace(-9, 9, 721)
NORMAL_WEIGHTS = np.exp(-(NORMAL_POINTS**2) / 2) / np.exp(-(NORMAL_POINTS**2) / 2).sum()


def _null_loglik(prevalence: float) -> float:
    return prevalence * math.log(prevalence) + (1 - prevalence) * math.log1p(-prevalence)


def greatest_r2(prevalence: float) -> float:
    """The ceiling of the Cox-Snell R2: multiply a Nagelkerke R2 by it."""
    return -math.expm1(2 * _null_loglik(prevalence))


def r2_from_auc(auc: float, prevalence: float) -> float:
    """The Cox-Snell R2 of scores that are normal, with equal variance, in cases and controls."""
    gap = math.sqrt(2) * ndtri(auc)
    controls = logit(prevalence) - gap**2 / 2 + gap * NORMAL_POINTS
    loglik = prevalence * log_expit(controls + gap**2) + (1 - prevalence) * log_expit(-controls)
    return -math.expm1(2 * (_null_loglik(prevalence) - loglik @ NORMAL_WEIGHTS))


def development_size(parameters: int, prevalence: float, r2: float) -> dict[str, int]:
    """Patients needed by each criterion, for a Cox-Snell `r2`. The largest decides."""

    def for_shrinkage(shrinkage: float) -> int:
        return math.ceil(parameters / ((shrinkage - 1) * math.log1p(-r2 / shrinkage)))

    return {
        "shrinkage": for_shrinkage(0.9),
        "optimism": for_shrinkage(r2 / (r2 + 0.05 * greatest_r2(prevalence))),
        "intercept": math.ceil((Z / 0.05) ** 2 * prevalence * (1 - prevalence)),
    }


def size_for_oe(prevalence: float, width: float = 0.2) -> int:
    """Patients needed for a 95% interval of this width; likewise below."""
    return math.ceil((1 - prevalence) / (prevalence * (math.asinh(width / 2) / Z) ** 2))


def size_for_slope(logit_mean: float, logit_sd: float, width: float = 0.2) -> int:
    """For calibrated risks whose logits are normal."""
    logits: Floats = logit_mean + logit_sd * NORMAL_POINTS
    weights = NORMAL_WEIGHTS * expit(logits) * expit(-logits)
    information = float(weights @ (logits - np.average(logits, weights=weights)) ** 2)
    return math.ceil(1 / (information * (width / (2 * Z)) ** 2))


def size_for_auc(auc: float, prevalence: float, width: float = 0.1) -> int:
    """The root of Newcombe's variance, a quadratic in the number of patients."""
    shape = (1 - auc) / (2 - auc) + auc / (1 + auc)
    scale = auc * (1 - auc) / (prevalence * (1 - prevalence) * (width / (2 * Z)) ** 2)
    return math.ceil(scale * shape / 4 + math.sqrt((scale * shape / 4) ** 2 + scale * (1 - shape)))


def size_for_net_benefit(
    prevalence: float, threshold: float, sensitivity: float, specificity: float, width: float = 0.2
) -> int:
    """For the standardised net benefit at a threshold."""
    weight = (1 - prevalence) / prevalence * threshold / (1 - threshold)
    variance = (
        sensitivity * (1 - sensitivity) / prevalence
        + weight**2 * specificity * (1 - specificity) / (1 - prevalence)
        + weight**2 * (1 - specificity) ** 2 / (prevalence * (1 - prevalence))
    )
    return math.ceil(variance / (width / (2 * Z)) ** 2)


def ruled_out_needed(npv_goal: float, npv: float = 1.0) -> int | None:
    """Patients to rule out before an observed `npv` has its lower limit at the goal; None if never."""
    if npv <= npv_goal:
        return None
    return math.ceil(Z95**2 * npv_goal * (1 - npv_goal) / (npv - npv_goal) ** 2)
