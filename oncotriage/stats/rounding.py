"""Fewer figures: in full, a number can be one patient's own value, or give a small count away."""

from decimal import ROUND_FLOOR, Context


def significant(number: float, figures: int) -> float:
    return float(f"{number:.{figures}g}")


def three_figures_down(cut_off: float) -> float:
    """For a cut-off, so that those on it stay at or above it."""
    return float(Context(prec=3, rounding=ROUND_FLOOR).create_decimal(repr(float(cut_off))))
