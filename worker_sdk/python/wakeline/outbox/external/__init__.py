"""What the publishers and consumers of Kafka, RabbitMQ and webhooks share."""
