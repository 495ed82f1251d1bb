site_name: Undercroft
use_directory_urls: false # so that the site opens from disk
strict: true
theme:
  name: material
  font: false
  features: [navigation.sections, content.code.copy]
hooks: [docs/generate.py]
exclude_docs: "*.py\n__pycache__"
validation:
  anchors: warn
markdown_extensions:
  - pymdownx.superfences
  - toc: {permalink: true, toc_depth: 3}
nav:
  - index.md
  - tutorial.md
  - How to:
      - how-to/data.md
      - how-to/training.md
      - how-to/evaluation.md
      - how-to/moments.md
      - how-to/online.md
      - how-to/offline-rl.md
      - how-to/people.md
      - how-to/reports.md
      - how-to/sweeps.md
      - how-to/own-algorithm.md
      - how-to/own-game.md
      - how-to/gymnasium.md
      - how-to/crafter.md
      - how-to/minecraft.md
      - how-to/from-katakomba.md
      - how-to/from-d3rlpy.md
  - Explanation:
      - explanation/algorithms.md
      - explanation/numbers.md
      - explanation/logbook.md
      - explanation/minecraft.md
      - explanation/differences.md
      - explanation/architecture.md
  - Reference:
      - reference/commands.md
      - reference/api.md
      - reference/settings.md
      - reference/formats.md
      - reference/datasets.md
      - reference/limits.md
      - reference/benchmarks.md
      - reference/citing.md
