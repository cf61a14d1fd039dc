# A tag vX.Y.Z publishes the image and the chart to the repository owner's ghcr.io, and the kubectl plugin and the
# plain manifest as a GitHub release.
name: Release

on:
  push:
    tags: ["v*"]

permissions:
  contents: read

jobs:
  ci:
    uses: ./.github/workflows/ci.yaml

  names:
    runs-on: ubuntu-24.04
    outputs:
      version: ${{ steps.names.outputs.version }}
      registry: ${{ steps.names.outputs.registry }}
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - id: names
        run: |
          version=${GITHUB_REF_NAME#v}
          grep -qxF "version = \"$version\"" Cargo.toml || { echo "Cargo.toml is not at version $version"; exit 1; }
          printf 'version=%s\nregistry=ghcr.io/%s\n' "$version" "${GITHUB_REPOSITORY_OWNER,,}" >>"$GITHUB_OUTPUT"

  image:
    needs: [ci, names]
    strategy:
      matrix:
        include:
          - {runner: ubuntu-24.04, arch: amd64}
          - {runner: ubuntu-24.04-arm, arch: arm64}
    runs-on: ${{ matrix.runner }}
    permissions:
      contents: read
      packages: write
    env:
      IMAGE: ${{ needs.names.outputs.registry }}/platform-operator:${{ needs.names.outputs.version }}-${{ matrix.arch }}
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - run: docker build --tag "$IMAGE" --label "org.opencontainers.image.source=$GITHUB_SERVER_URL/$GITHUB_REPOSITORY" .
      - env:
          GH_TOKEN: ${{ github.token }}
        run: |
          docker login ghcr.io --username "$GITHUB_ACTOR" --password-stdin <<<"$GH_TOKEN"
          docker push "$IMAGE"

  plugin:
    needs: [ci, names]
    strategy:
      matrix:
        include:
          # The container's glibc is older than the runner's, so the plugin also starts on older distributions.
          - {runner: ubuntu-24.04, container: "rust:1.95-bookworm", system: linux-amd64}
          - {runner: ubuntu-24.04-arm, container: "rust:1.95-bookworm", system: linux-arm64}
          - {runner: macos-15, container: "", system: darwin-arm64}
    runs-on: ${{ matrix.runner }}
    container: ${{ matrix.container }}
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - if: matrix.container == ''
        run: rustup default stable && rustup update stable
      - run: cargo build --release --locked --package kubectl-platform
      - run: tar -czf kubectl-platform-${{ matrix.system }}.tar.gz LICENSE -C target/release kubectl-platform
      - uses: actions/upload-artifact@v4
        with:
          name: plugin-${{ matrix.system }}
          path: kubectl-platform-*.tar.gz

  publish:
    needs: [names, image, plugin]
    runs-on: ubuntu-24.04
    permissions:
      contents: write
      packages: write
    env:
      GH_TOKEN: ${{ github.token }}
      REGISTRY: ${{ needs.names.outputs.registry }}
      VERSION: ${{ needs.names.outputs.version }}
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: actions/download-artifact@v4
        with:
          path: dist
          pattern: plugin-*
          merge-multiple: true
      - name: Join the architectures under one tag
        run: |
          docker login ghcr.io --username "$GITHUB_ACTOR" --password-stdin <<<"$GH_TOKEN"
          image=$REGISTRY/platform-operator:$VERSION
          docker buildx imagetools create --tag "$image" "$image-amd64" "$image-arm64"
      - name: Point the chart and the manifest at the image
        run: |
          sed -i "s|localhost/platform-operator|$REGISTRY/platform-operator|" charts/platform-operator/values.yaml deploy/install.yaml
          cp deploy/install.yaml dist
          helm package charts/platform-operator --destination dist
          helm registry login ghcr.io --username "$GITHUB_ACTOR" --password-stdin <<<"$GH_TOKEN"
          helm push "dist/platform-operator-$VERSION.tgz" "oci://$REGISTRY/charts"
      - name: Publish the release
        working-directory: dist
        run: |
          sha256sum -- * >../checksums.txt
          gh release create "$GITHUB_REF_NAME" --verify-tag --generate-notes -- * ../checksums.txt
