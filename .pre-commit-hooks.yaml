- id: sentinel-memory-guard
  name: Sentinel memory guard
  description: Refuses a commit that loses memory.
  entry: sentinel memory guard
  language: python
  stages: [pre-commit, pre-merge-commit]
  always_run: true # a commit that only deletes has no files to pass
  pass_filenames: false
  minimum_pre_commit_version: "3.2.0"

- id: sentinel-memory-check
  name: Sentinel memory check
  description: Refuses a commit while the repository's memory has problems that its baseline does not accept.
  entry: sentinel memory check
  args: ["."]
  language: python
  stages: [pre-commit]
  always_run: true
  pass_filenames: false
  minimum_pre_commit_version: "3.2.0"
