"""The service, without an installation."""
