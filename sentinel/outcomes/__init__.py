"""Whether a run passed, by the host, its exit status or its output. Reports and skills are both judged by this."""
