"""Model names, the adapter, and applying fitted state."""
