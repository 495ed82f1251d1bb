# Kanervisto et al. (2020): the replay buffer's size against the variance of the loss.
game: minecraft
algorithms: [bc]
preset: paper
seeds: [0]
variants:
  - {buffer_size: 10000}
  - {buffer_size: 500000}
  - {buffer_size: 1000000}
  - {sampler: uniform, data_mode: memmap}
eval: {episodes: 200, env: minerl, minerl_python: ~/minerl-venv/bin/python, workers: 1}
cpus: 4
gpus: 0.5
