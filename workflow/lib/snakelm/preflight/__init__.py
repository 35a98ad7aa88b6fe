"""What is checked and estimated before the first job."""
