"""Learning from labels: the encoder, the context and the dictionary."""
