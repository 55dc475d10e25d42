"""The viewer: it asks through api/, and renders pages."""
