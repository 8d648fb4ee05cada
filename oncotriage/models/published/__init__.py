"""Published equations, scores and rules: one data file each."""
