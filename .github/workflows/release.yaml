name: Release
on:
  push:
    tags: ["v*"]
permissions:
  contents: read
defaults:
  run:
    shell: bash
jobs:
  build:
    strategy:
      matrix:
        include:
          - {runner: ubuntu-24.04, arch: amd64}
          - {runner: ubuntu-24.04-arm, arch: arm64}
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 60
    permissions:
      contents: read
      packages: write
    env:
      ARCH: ${{ matrix.arch }}
    steps:
      - uses: actions/checkout@v4
        with: {persist-credentials: false}
      - name: Build the image, and take the binary from it
        run: |
          docker build --tag specgate .
          docker cp "$(docker create specgate):/usr/local/bin/specgate" specgate
      - name: Package the binary
        run: |
          [ "$(./specgate --version)" = "specgate ${GITHUB_REF_NAME#v}" ] || { echo "The tag is not the version in Cargo.toml"; exit 1; }
          mkdir dist
          tar --create --gzip --file "dist/specgate-${GITHUB_REF_NAME#v}-linux-$ARCH.tar.gz" specgate LICENSE
      - uses: actions/upload-artifact@v4
        with: {name: "binary-${{ matrix.arch }}", path: dist}
      - uses: docker/login-action@v3
        with: {registry: ghcr.io, username: "${{ github.actor }}", password: "${{ github.token }}"}
      - name: Push the image
        run: |
          image="ghcr.io/${GITHUB_REPOSITORY,,}:${GITHUB_REF_NAME#v}-$ARCH"
          docker tag specgate "$image"
          docker push "$image"

  publish:
    needs: build
    runs-on: ubuntu-24.04
    timeout-minutes: 15
    permissions:
      contents: write
      packages: write
    steps:
      - uses: actions/checkout@v4
        with: {persist-credentials: false}
      - uses: actions/download-artifact@v4
        with: {pattern: binary-*, merge-multiple: true, path: dist}
      - uses: azure/setup-helm@v4
      - name: Package the chart
        run: |
          sed -i "s|^  repository: .*|  repository: ghcr.io/${GITHUB_REPOSITORY,,}|" config/chart/values.yaml
          helm package config/chart --version "${GITHUB_REF_NAME#v}" --app-version "${GITHUB_REF_NAME#v}" --destination dist
          cd dist && sha256sum specgate-* >SHA256SUMS
      - uses: docker/login-action@v3
        with: {registry: ghcr.io, username: "${{ github.actor }}", password: "${{ github.token }}"}
      - name: Give both images one tag
        run: |
          image="ghcr.io/${GITHUB_REPOSITORY,,}:${GITHUB_REF_NAME#v}"
          docker buildx imagetools create --tag "$image" "$image-amd64" "$image-arm64"
      - name: Create the release
        env:
          GH_TOKEN: ${{ github.token }}
        run: gh release create "$GITHUB_REF_NAME" dist/* --verify-tag --notes "CHANGELOG.md has the changes and the upgrade steps."
