site_name: pykeen-crosse-eav
site_dir: build/site
use_directory_urls: false
theme:
  name: readthedocs
  highlightjs: false
nav:
  - data.md
  - linked.md
  - predicting.md
  - explanations.md
  - reviewing.md
  - updating.md
  - ranking.md
  - pykeen.md
  - models.md
  - results.md
  - speed.md
  - scaling.md
  - reference.md
  - format.md
  - architecture.md
validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn
