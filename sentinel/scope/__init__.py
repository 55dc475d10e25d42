"""What is watched, and what is excluded."""
