"""Query plans: reading each engine's, their signatures, features and hints, and the telemetry table."""
