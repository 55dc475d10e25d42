"""Takes secrets out of text that is made to be passed on."""
