"""Views, encoder, context, ANCR and bundles. Knows nothing of Kafka."""
