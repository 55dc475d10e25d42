"""Evidence bundles: chosen entries with their proofs, in a ZIP file. docs/bundles.md specifies it."""
