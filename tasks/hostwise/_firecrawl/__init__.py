"""Firecrawl's v2 API, as its SDKs speak it. It is built on hostwise's public names alone."""
