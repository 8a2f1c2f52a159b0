"""The tools that an agent is given, and the stores behind them."""
