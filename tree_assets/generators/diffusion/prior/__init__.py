"""The prior: a mixture model whose posterior does the smooth part of denoising, in closed form."""
