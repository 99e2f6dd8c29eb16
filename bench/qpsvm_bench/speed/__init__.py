"""qpsvm timed beside its peers."""
