"""The Python interface. The CLI and Flower's pages are thin layers over it."""
