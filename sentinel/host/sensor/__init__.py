"""The one process with strong privileges. It parses no transcript, has no network, and talks only to the daemon.

source, fanotify -> sensing -> serving | daemon/sensor_link.py -> ledger
"""
