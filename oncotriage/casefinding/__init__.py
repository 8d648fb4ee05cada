"""Turning a population's models into cohorts to invite: lift, and rules."""
