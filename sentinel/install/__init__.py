"""Sets up and removes the service. Each is a list of steps that can be shown first, and run again safely."""
