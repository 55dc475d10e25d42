"""The client's side of the memory requests. `api.memory_answers` is the store's side."""
