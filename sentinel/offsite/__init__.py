"""What is kept outside the store, where whoever rewrites the store cannot reach."""
