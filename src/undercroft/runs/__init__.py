"""The run folder: its config, metrics, checkpoints and games, and the policy that it holds."""
