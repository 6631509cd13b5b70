"""The `hostwise` command."""
