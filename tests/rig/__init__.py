"""Runs the real coding agents against scripted models, in a jail, under a private auditd."""
