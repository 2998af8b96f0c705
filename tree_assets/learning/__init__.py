"""What the generators share: a table as a matrix of cells, quantiles, boosted trees and sparse linear models."""
