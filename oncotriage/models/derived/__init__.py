"""Deriving equations and networks from a study's own rows."""
