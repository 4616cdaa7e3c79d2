"""HTTP and WebSocket for devices and apps that do not speak Kafka. See docs/gateway.md."""
