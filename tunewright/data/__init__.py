"""Reading, splitting and fingerprinting examples."""
