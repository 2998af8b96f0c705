"""The synthesizer: diffusion with a mixture prior and boosted trees as denoisers."""
