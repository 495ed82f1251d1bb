# Kanervisto et al. (2020): class weights, under-sampling, and the scripted crafting assist.
game: minecraft
algorithms: [bc]
preset: paper
seeds: [0, 1, 2]
variants:
  - {}
  - {class_weighting: 0.5}
  - {undersample: 0.8}
eval:
  - {episodes: 200, env: minerl, minerl_python: ~/minerl-venv/bin/python, workers: 1}
  - {episodes: 200, env: minerl, minerl_python: ~/minerl-venv/bin/python, workers: 1, assist: true}
cpus: 4
gpus: 0.5
