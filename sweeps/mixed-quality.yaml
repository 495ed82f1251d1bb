# Five offline algorithms and filtered cloning, on the three datasets of mixed quality that come with the package.
algorithms: [bc, fbc, cql, iql, awac, rem]
seeds: [0, 1, 2]
grid:
  data: ["builtin:medium", "builtin:noisy", "builtin:mixed"]
settings: {update_steps: 6000, eval_every: 0}
eval: {episodes: 50, seed: 31}
