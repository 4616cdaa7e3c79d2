"""Messages, the pure core, and the Kafka worker and client around it."""
