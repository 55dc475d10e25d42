"""The two families of errors. Each message is one line that a user can act on."""


class SentinelError(Exception):
    """Sentinel could not do what was asked. This says nothing about the evidence."""


class Tampered(SentinelError):
    """The store contradicts itself or a checkpoint: it was altered or is damaged."""
