"""Reads a SQLite file through descriptors, as https://www.sqlite.org/fileformat2.html describes it."""
