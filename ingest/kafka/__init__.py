"""A Kafka topic into a store: the Faust app, its agent, and what each partition has stored or lost."""
