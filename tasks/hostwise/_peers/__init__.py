"""Hands URLs to another deployment, and takes them from one. docs/reference/http-api.md describes the exchange."""
