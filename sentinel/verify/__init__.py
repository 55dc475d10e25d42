"""Decides whether a store or a bundle is intact. It loads no parser."""
