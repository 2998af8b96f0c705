"""How good and how safe the results are, and the report that says so."""
