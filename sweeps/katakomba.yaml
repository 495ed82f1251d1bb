# The benchmark of Kurenkov et al. (2023): 38 tasks x 5 algorithms x 3 seeds, of 500,000 updates each.
tasks: [all]
algorithms: [bc, cql, iql, awac, rem]
seeds: [0, 1, 2]
preset: paper
eval: {episodes: 50}
cpus: 8
gpus: 1
