"""The matrix of exchanges with the real frameworks: its cells, their runner, and the page."""
