"""Root finding, linear algebra and fixed points."""
