"""The client's side of memory. `api.memory_answers` is the store's."""
