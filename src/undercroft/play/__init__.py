"""Playing many games at once, for any purpose."""
