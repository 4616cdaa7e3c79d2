"""The Faust worker: the core between Kafka's topics."""
