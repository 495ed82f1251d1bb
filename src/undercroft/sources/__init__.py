"""The environment that exported Minari datasets name. It must stay where they look for it."""
