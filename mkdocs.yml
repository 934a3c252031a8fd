site_name: scm
site_description: Structural causal models, compiled to fast JAX samplers
theme: {name: readthedocs, highlightjs: false}
validation: {anchors: warn, omitted_files: warn}
nav:
  - scm: index.md
  - Guide: guide.md
  - Tutorials: [tutorials/adjustment.md, tutorials/alarm.md, tutorials/sachs.md, tutorials/discovery.md, migrating.md]
  - Tasks: [questions.md, graphs.md, fitting.md, time.md, studies.md, synthetic.md, discovery.md, scaling.md]
  - Reference: [language.md, python.md, api.md, files.md, limits.md, methods.md, performance.md]
  - Project: [architecture.md, changelog.md]
