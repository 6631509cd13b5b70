"""Checks a deployment without changing it."""
