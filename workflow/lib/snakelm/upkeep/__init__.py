"""Looking after stored runs."""
