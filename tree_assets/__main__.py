from tree_assets.cli import main

main(prog_name="tree-assets")
