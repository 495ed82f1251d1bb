"""Playing seeded games in worker processes, to score a policy or to record it."""
