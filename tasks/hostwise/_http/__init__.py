"""HTTP: requests, connections, and bodies as they arrive."""
