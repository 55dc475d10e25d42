"""One module per agent: where its files are, what its records mean, and how it tidies up."""
