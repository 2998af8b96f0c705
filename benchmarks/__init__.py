"""Each benchmark prints Markdown tables that the docs quote: `python -m benchmarks.NAME --help`."""
