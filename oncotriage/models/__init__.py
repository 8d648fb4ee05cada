"""Learners, tuning, calibration, bands and the locked model."""
