"""The code behind bench/compare and bench/plot."""
