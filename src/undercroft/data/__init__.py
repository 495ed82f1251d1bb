"""The store, its codecs and its samplers. Nothing here knows a game or imports torch."""
