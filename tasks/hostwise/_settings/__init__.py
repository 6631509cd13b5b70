"""Settings: their model, where they come from, and what they mean for one host."""
