"""What the host saw: one source to a module, each giving process events, file events and the spans it covered."""
