"""The Python interface: signatures and docstrings. The work is done in `_service`."""
