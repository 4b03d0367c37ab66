site_name: pykeen-crosse-eav
site_dir: build/site
use_directory_urls: false
exclude_docs: "*.py*"
theme:
  name: readthedocs
  highlightjs: false
nav:
  - Start:
      - install.md
      - fill-a-table.md
      - complete-a-graph.md
      - use-from-pykeen.md
      - glossary.md
  - Topics:
      - data.md
      - linked.md
      - predicting.md
      - explanations.md
      - reviewing.md
      - updating.md
      - ranking.md
      - pykeen.md
      - models.md
      - scaling.md
  - Figures:
      - results.md
      - speed.md
  - Reference:
      - reference.md
      - command-line.md
      - format.md
  - Extending:
      - adding-a-source.md
      - architecture.md
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            # The source is read and never imported, so the build needs no torch.
            allow_inspection: false
            docstring_style: sphinx
            docstring_section_style: list
            extensions: [docs/docstrings.py]
            filters: ["!^_"]
            heading_level: 3
            members_order: source
            merge_init_into_class: true
            show_root_full_path: false
            show_root_heading: true
            show_source: false
validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn
