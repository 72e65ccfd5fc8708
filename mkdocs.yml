site_name: Plait
site_description: Collective communication for CPU processes
site_dir: build/site
strict: true
use_directory_urls: false # so that the pages also open straight from the disk

validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

theme:
  name: mkdocs
  highlightjs: false # it would be loaded from another site

markdown_extensions:
  - codehilite: {noclasses: true, guess_lang: false}

nav:
  - Start:
      - index.md
      - quick-start.md
      - glossary.md
      - api.md
  - Runtime:
      - runtime/operations.md
      - runtime/settings.md
      - runtime/errors.md
      - runtime/launching.md
      - runtime/hosts.md
      - runtime/recovery.md
      - runtime/pytorch.md
      - runtime/frameworks.md
      - runtime/mpi4py.md
      - runtime/porting.md
      - runtime/algorithms.md
      - runtime/plans.md
      - runtime/tracing.md
      - runtime/bench.md
      - runtime/performance.md
  - Checker:
      - checker/checking.md
      - checker/proofs.md
      - checker/viewer.md
      - checker/synthesis.md
      - checker/export.md
      - checker/msccl.md
      - checker/mscclpp.md
      - checker/sccl.md
      - checker/hccl.md
      - checker/ccu.md
      - checker/batch-patterns.md
  - Graph mode:
      - graph/graph.md
      - graph/graph-images.md
      - graph/graph-transforms.md
      - graph/graph-augmentation.md
      - graph/graph-tensors.md
      - graph/graph-training.md
      - graph/graph-commands.md
      - graph/arena.md
  - Test kit:
      - testkit/testkit.md
      - testkit/python.md
      - testkit/cases.md
      - testkit/opinfo.md
      - testkit/plugins.md
      - testkit/aclnn.md
      - testkit/standards.md
      - testkit/workers.md
      - testkit/atk.md
  - Contributors:
      - dev/architecture.md
      - dev/soak.md
      - dev/wheels.md
