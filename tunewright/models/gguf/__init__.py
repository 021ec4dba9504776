"""The in-process engine: scheduler, prefix cache and decoding."""
