name: CI
on:
  push:
    branches: [main]
  pull_request:
permissions:
  contents: read
concurrency:
  group: ci-${{ github.ref }}
  cancel-in-progress: true
jobs:
  ci:
    runs-on: ubuntu-24.04
    timeout-minutes: 75
    container:
      # The scripts install Debian's packages. buildah and the test of inotify limits need namespaces.
      image: docker.io/library/rust:1.95-bookworm
      options: --privileged --init
    env:
      SPECGATE_CORPUS: /corpus
    steps:
      - uses: actions/checkout@v4
        with: {persist-credentials: false}
      - name: Download the corpus
        shell: bash
        env:
          CORPUS_URL: ${{ vars.CORPUS_URL }}
        run: |
          mkdir "$SPECGATE_CORPUS"
          curl --fail --silent --show-error --location "${CORPUS_URL:?set this variable, as docs/development.md says}" |
            tar --extract --gzip --directory "$SPECGATE_CORPUS"
      - name: Install what the scripts need
        run: |
          git config --global --add safe.directory '*'
          rustup component add clippy rustfmt
          apt-get update -qq
          apt-get install -y -qq maven openjdk-17-jdk-headless procps python3-venv
      - uses: actions/setup-go@v5
        with: {go-version-file: tests/real/go/go.mod, cache: false}
      - uses: actions/setup-node@v4
        with: {node-version: 22}
      - uses: mamba-org/setup-micromamba@v2
        with: {init-shell: none}
      - run: .ci/run
