"""The diffusion itself: the noise schedule, the forward process and the reverse process."""
