"""The review gate: an entry reaches an agent only once a person has approved it."""
