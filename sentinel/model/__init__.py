"""The nouns that every package shares. Nothing here does any I/O."""
