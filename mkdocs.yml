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
      toggle: {icon: material/weather-night, name: Dark theme}
    - media: "(prefers-color-scheme: dark)"
      scheme: slate
      primary: blue grey
      toggle: {icon: material/weather-sunny, name: Light theme}
extra_css: [site/site.css]
extra_javascript: [site/search.js]
hooks: [docs/site/hooks.py]
exclude_docs: |
  *.py
  __pycache__/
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

nav:
  - index.md
  - start.md
  - Tasks:
      - tasks/install.md
      - tasks/powder.md
      - tasks/saxs.md
      - tasks/mapping.md
      - tasks/grazing-incidence.md
      - tasks/pyfai.md
      - tasks/eiger.md
      - tasks/folder.md
      - tasks/epics.md
      - tasks/other-streams.md
      - tasks/files.md
      - tasks/beamline.md
      - tasks/trouble.md
      - tasks/cluster.md
      - tasks/bluesky.md
  - Reference:
      - reference/commands.md
      - reference/settings.md
      - reference/page.md
      - reference/calibration.md
      - reference/calibrate.md
      - reference/masks.md
      - reference/reductions.md
      - reference/normalizing.md
      - reference/values.md
      - reference/sums.md
      - reference/fits.md
      - reference/spots-and-maps.md
      - reference/pyfai.md
      - reference/files.md
      - reference/saving.md
      - reference/export.md
      - reference/sources.md
      - reference/service.md
      - reference/control.md
      - reference/messages.md
      - reference/monitoring.md
      - reference/relay.md
      - reference/python.md
      - reference/simulator.md
      - reference/limits.md
      - performance.md
  - Internals:
      - architecture.md
      - internals/engines.md
      - internals/testing.md

validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn
