"""The networks that read a picture and an inventory."""
