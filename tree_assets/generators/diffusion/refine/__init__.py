"""What sharpens the rows of the reverse process: a Gibbs sweep, structural zeros, and rejection sampling."""
