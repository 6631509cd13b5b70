"""Flower with our pages, the JSON API and the metrics."""
