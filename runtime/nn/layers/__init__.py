"""The standard layers. Each holds parameters and options, and leaves the arithmetic to `functional`."""
