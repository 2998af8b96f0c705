"""The public synthesizer, which draws unrelated rows with `diffusion`, and histories with `relational` besides."""
