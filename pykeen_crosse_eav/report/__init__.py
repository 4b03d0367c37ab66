"""How good a trained predictor is: its figures, its plots, and the page that shows them."""

from .measures import calibration_errors, reliability
from .page import Report

__all__ = ["Report", "calibration_errors", "reliability"]
