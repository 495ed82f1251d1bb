# Kanervisto et al. (2020): the final augmentation, and every combination of the first, strong one.
game: minecraft
algorithms: [bc]
preset: paper
seeds: [0]
variants:
  - {augmentation: weak}
  - {augmentation: strong, noise: true, contrast: true, brightness: true, flip: true}
  - {augmentation: strong, noise: true, contrast: true, brightness: true, flip: false}
  - {augmentation: strong, noise: true, contrast: true, brightness: false, flip: true}
  - {augmentation: strong, noise: true, contrast: true, brightness: false, flip: false}
  - {augmentation: strong, noise: true, contrast: false, brightness: true, flip: true}
  - {augmentation: strong, noise: true, contrast: false, brightness: true, flip: false}
  - {augmentation: strong, noise: true, contrast: false, brightness: false, flip: true}
  - {augmentation: strong, noise: true, contrast: false, brightness: false, flip: false}
  - {augmentation: strong, noise: false, contrast: true, brightness: true, flip: true}
  - {augmentation: strong, noise: false, contrast: true, brightness: true, flip: false}
  - {augmentation: strong, noise: false, contrast: true, brightness: false, flip: true}
  - {augmentation: strong, noise: false, contrast: true, brightness: false, flip: false}
  - {augmentation: strong, noise: false, contrast: false, brightness: true, flip: true}
  - {augmentation: strong, noise: false, contrast: false, brightness: true, flip: false}
  - {noise: false, contrast: false, brightness: false, flip: true}
  - {noise: false, contrast: false, brightness: false, flip: false}
eval: {episodes: 200, env: minerl, minerl_python: ~/minerl-venv/bin/python, workers: 1}
cpus: 4
gpus: 0.5
