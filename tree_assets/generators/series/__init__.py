"""The generator of a single time series: its times are laid out, and each row is drawn given those before it."""
