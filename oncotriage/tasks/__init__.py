"""Units of work on a workspace, as plain functions."""
