"""Settings, topics, the producer, the reader and the embedded broker."""
