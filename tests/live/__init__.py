"""The real agents at work under a live daemon. Install them with `python -m tests.rig.install`."""
