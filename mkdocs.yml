# The manual as a site: mkdocs build --strict -d FOLDER. It asks no other host for anything, and works under any prefix.
site_name: Ringstream
site_dir: build-site
use_directory_urls: false

theme:
  name: material
  font: false
  features: [navigation.sections, navigation.footer, content.code.copy, search.highlight]
  palette:
    - media: "(prefers-color-scheme: light)"
      scheme: default
      primary: blue grey
    - media: "(prefers-color-scheme: dark)"
      scheme: slate
      primary: blue grey
extra:
  generator: false

plugins:
  - search:
      # Names such as sum_frames and --sum-frames are found by either spelling.
      separator: '[\s\-_,:=/.()\[\]]+'

markdown_extensions:
  - tables
  - toc: {permalink: true}
  - pymdownx.highlight
  - pymdownx.superfences

validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn
