"""Windows, features, outcomes, eligibility and splits."""
