# Kanervisto et al. (2020): how scores vary between runs and between checkpoints, in short, long and annealed runs.
game: minecraft
algorithms: [bc]
preset: paper
seeds: [0, 1, 2]
settings: {checkpoint_every: 250000, keep_checkpoints: 0}
variants:
  - {}
  - {epochs: 50}
  - {schedule: linear}
eval: {episodes: 200, env: minerl, minerl_python: ~/minerl-venv/bin/python, workers: 1, checkpoint: all}
cpus: 4
gpus: 0.5
