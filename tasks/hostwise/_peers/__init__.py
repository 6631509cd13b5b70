"""Hands URLs to another deployment, and takes them from one. docs/peers.md describes the exchange."""
