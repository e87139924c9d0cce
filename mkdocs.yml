site_name: stream-cp
site_description: A guaranteed error rate on any model's predictions, on a live stream.
strict: true
use_directory_urls: false
theme:
  name: readthedocs
  highlightjs: false  # it would be loaded from another host
plugins: [search]
hooks: [docs/site/hooks.py]
extra_css: [site/style.css]
exclude_docs: |
  *.py
  __pycache__/
validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

nav:
  - index.md
  - Start:
      - Overview: repository/README.md
      - tutorial.md
      - concepts.md
  - How-to guides:
      - how-to/review-queue.md
      - how-to/fraud.md
      - how-to/delivery-times.md
      - how-to/demand-forecasts.md
      - how-to/many-classes.md
      - how-to/anomalies.md
      - how-to/model-rollout.md
      - how-to/bad-labels.md
  - Calibrate:
      - python.md
      - river.md
      - kinds.md
      - backtests.md
      - choosing.md
      - sharpen.md
      - labels.md
  - Check the result:
      - verdict.md
      - report.md
      - guarantees.md
      - bounds.md
  - Run without Kafka:
      - serving.md
      - spark.md
  - Run on Kafka:
      - kafka.md
      - deploying.md
      - operations.md
      - changing.md
      - disk.md
      - thresholds.md
      - security.md
  - Reference:
      - api.md
      - configuration.md
      - formats.md
      - metrics.md
      - Changelog: repository/CHANGELOG.md
  - Background:
      - performance.md
      - reliability.md
      - experiments.md
      - data.md
      - architecture.md
      - Contributing: repository/CONTRIBUTING.md
