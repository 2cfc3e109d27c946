# The checks of CI, with the versions that `make` installs.
repos:
  - repo: local
    hooks:
      - id: lint
        name: ruff, mypy and import direction
        entry: make lint
        language: system
        pass_filenames: false
        types_or: [python, toml]
