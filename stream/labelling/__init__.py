"""Windows in, labels out: micro-batches, context, corrections, evidence and events."""
