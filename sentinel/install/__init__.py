"""Installs and removes the service, each as a list of steps that can be shown first and safely run again."""
