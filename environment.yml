# micromamba create -f environment.yml, from this folder. The dependencies are listed once, in pyproject.toml.
name: lowlight
channels: [conda-forge]
dependencies:
  - python=3.14
  - pip
  - pip:
      - -c constraints.txt
      - -e .[study,heic,raw,video,export,dev]
