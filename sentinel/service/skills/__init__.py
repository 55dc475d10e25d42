"""Skills: answering for them, ruling on them, and delivering them."""
