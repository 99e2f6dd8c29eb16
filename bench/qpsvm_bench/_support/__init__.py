"""What studies and the speed suite share."""
