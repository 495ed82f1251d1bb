"""Networks that read the NetHack terminal."""
