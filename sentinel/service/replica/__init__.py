"""The replica: what the store hands out, the process that uploads it, and the daemon's schedule for that."""
