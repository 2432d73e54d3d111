site_name: apcstan
theme:
  name: readthedocs
  highlightjs: false
markdown_extensions: [tables]
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            heading_level: 3
            force_inspection: true
            inherited_members: true
            show_bases: false
            show_root_full_path: false
            show_root_heading: true
            show_source: false
            filters: ["!^_"]
nav:
  - index.md
  - Tutorials: [survey.md, rates.md, maps.md]
  - Guide:
      - models.md
      - identification.md
      - groups.md
      - tables.md
      - imputation.md
      - workflow.md
      - reading.md
      - plots.md
      - reporting.md
      - saving.md
      - command-line.md
      - coming-from.md
  - Evidence: [replication.md, checks.md, benchmarks.md]
  - Reference: [api.md, sampler.md, toolchain.md, format.md, extending.md]
