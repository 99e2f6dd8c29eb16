"""One problem on several backends."""
