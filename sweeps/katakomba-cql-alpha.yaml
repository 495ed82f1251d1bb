# Table 10 of Kurenkov et al. (2023): the weight of CQL's TD loss.
tasks: [mon-hum-neu]
algorithms: [cql]
seeds: [0, 1, 2]
preset: paper
settings: {update_steps: 250000}
grid:
  alpha: [1e-4, 5e-4, 1e-3, 0.01, 0.05, 0.1, 0.5, 1.0]
eval: {episodes: 50}
cpus: 8
gpus: 1
