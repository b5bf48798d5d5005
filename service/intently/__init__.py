"""intently: self-hosted next-item recommendations. This package serves and never imports torch."""

__version__ = "0.1.0"
