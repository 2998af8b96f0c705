load_from:
  - python_module: tree_assets.definitions
