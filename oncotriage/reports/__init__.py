"""Pages and charts: display only."""
