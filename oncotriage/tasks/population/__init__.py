"""The work of a population study, in pieces that a thread or a cluster can take."""
