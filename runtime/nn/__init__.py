"""Layers, and the functions and initializers behind them."""
