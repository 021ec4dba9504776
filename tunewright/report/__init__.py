"""Plain display data, and its drawing for terminals and notebooks."""
