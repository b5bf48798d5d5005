"""The release's version, apart from the package's root so that importing it makes no circle."""

__version__ = "0.1.0"
