"""Learning an encoder without labels."""
