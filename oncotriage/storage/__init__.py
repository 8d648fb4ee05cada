"""Workspace paths, extract readers, data versions, the model registry and logs."""
