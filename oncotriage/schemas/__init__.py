"""The study file, table schemas, and laboratory values, units, dates and codes."""
