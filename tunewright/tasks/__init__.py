"""Ready-made programs."""

from tunewright.tasks.classify import Classify, Sentiment

__all__ = ["Classify", "Sentiment"]
