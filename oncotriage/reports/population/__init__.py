"""The report of a population study."""
