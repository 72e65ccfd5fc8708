# The hooks run the tools of the `dev` extra, so commit with that environment activated.
default_install_hook_types: [pre-commit, pre-push]
default_stages: [pre-commit]

repos:
  - repo: local
    hooks:
      - id: ruff-check
        name: ruff check
        language: system
        entry: ruff check --fix --force-exclude
        types_or: [python, pyi]
        require_serial: true
      - id: ruff-format
        name: ruff format
        language: system
        entry: ruff format --force-exclude
        types_or: [python, pyi, markdown]
        require_serial: true
      - id: clang-format
        name: clang-format
        language: system
        entry: clang-format -i
        types_or: [c, c++]
      - id: lint-imports
        name: lint-imports
        language: system
        entry: lint-imports
        files: ^(src/|pyproject\.toml)
        pass_filenames: false
      - id: mkdocs
        name: mkdocs build
        language: system
        entry: mkdocs build
        files: ^(docs/|mkdocs\.yml)
        pass_filenames: false
      - id: mypy
        name: mypy
        language: system
        entry: mypy
        files: ^(src/|pyproject\.toml)
        pass_filenames: false
        stages: [pre-push] # too slow for every commit
