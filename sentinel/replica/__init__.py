"""What is kept outside the store: checkpoints in the system's log, the copy in S3, and the fleet."""
