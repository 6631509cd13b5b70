"""Reads users' lists of URLs."""
