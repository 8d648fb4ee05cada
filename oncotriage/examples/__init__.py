"""Example studies and their simulators."""
