"""What users can set: the service's settings, event types, and training configuration."""
