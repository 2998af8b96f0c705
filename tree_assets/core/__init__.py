"""What every layer needs: errors, options, seeds, threads, and records on disk."""
