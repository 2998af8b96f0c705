"""Finding the source's real values in what is about to be published, and taking them out of a schema's text."""
