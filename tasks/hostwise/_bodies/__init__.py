"""A response's body as a stream: spooled as it arrives, and decoded only for a reader."""
