"""The features that attach to the core. Each has a `slice.py`, and `_core/slices.py` says what that may add."""

# The browser comes before handlers, which get a page after it.
SLICES = ("_render", "_handlers", "_tickets", "_watch", "_preferences", "_signatures")
