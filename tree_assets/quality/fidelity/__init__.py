"""How closely the copy follows the real rows."""
