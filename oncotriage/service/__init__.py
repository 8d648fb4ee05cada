"""HTTP and HL7 in front of the scoring path."""
