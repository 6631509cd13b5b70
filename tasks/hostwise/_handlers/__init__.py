"""Users' code, which gets each page after its commit."""
