"""Prefect flows: order and branching, nothing else."""
