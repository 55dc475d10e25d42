"""Skills: fixes learned from sealed sessions, and served only as far as independent sessions reproduced them."""
