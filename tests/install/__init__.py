"""The installed service, under a real systemd."""
