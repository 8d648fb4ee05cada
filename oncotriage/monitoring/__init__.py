"""Detectors, incidents and the update policy, as pure functions."""
