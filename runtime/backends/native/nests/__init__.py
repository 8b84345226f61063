"""Loop nests: statements are fused into stages, and each stage is planned and written as vector loops."""
