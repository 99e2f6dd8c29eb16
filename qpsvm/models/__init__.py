"""From data to QPs, and from their solutions to a model."""
