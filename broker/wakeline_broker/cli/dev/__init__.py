"""`wakeline dev`, with its worker and its reloading."""
