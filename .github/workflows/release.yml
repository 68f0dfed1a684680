# Pushing a tag such as v0.1.0 publishes a release of the repository that this runs in.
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
  # The image holds a binary, and the released binaries hold the image's digest, so Linux is built twice.
  image:
    strategy:
      matrix:
        include:
          - {runner: ubuntu-24.04, arch: amd64}
          - {runner: ubuntu-24.04-arm, arch: arm64}
    runs-on: ${{ matrix.runner }}
    permissions:
      contents: read
      packages: write
    steps:
      - uses: actions/checkout@v4
      - name: Check that the tag is the crate's version
        run: grep -qxF "version = \"${GITHUB_REF_NAME#v}\"" Cargo.toml
      - run: rustup update stable && .ci/package build
      - name: Push this CPU's image
        env:
          TOKEN: ${{ github.token }}
          ARCH: ${{ matrix.arch }}
        run: |
          docker login ghcr.io --username "$GITHUB_ACTOR" --password-stdin <<<"$TOKEN"
          "dist/bin/linux_$ARCH/kubectl-safeguards" image --push "ghcr.io/${GITHUB_REPOSITORY,,}:$GITHUB_REF_NAME-$ARCH"

  index:
    needs: image
    runs-on: ubuntu-24.04
    permissions:
      packages: write
    outputs:
      image: ${{ steps.join.outputs.image }}
    steps:
      - name: Join them into one multi-platform image
        id: join
        env:
          TOKEN: ${{ github.token }}
        run: |
          docker login ghcr.io --username "$GITHUB_ACTOR" --password-stdin <<<"$TOKEN"
          image=ghcr.io/${GITHUB_REPOSITORY,,}:$GITHUB_REF_NAME
          docker buildx imagetools create --tag "$image" "$image-amd64" "$image-arm64"
          digest=$(docker buildx imagetools inspect "$image" --format '{{json .Manifest}}' | jq -r .digest)
          echo "image=$image@$digest" >>"$GITHUB_OUTPUT"
      - name: Check that anyone can pull it
        env:
          IMAGE: ${{ steps.join.outputs.image }}
        run: |
          docker logout ghcr.io
          docker buildx imagetools inspect "$IMAGE" ||
            { echo "::error::Make the package public in its settings, then run this job again."; exit 1; }

  build:
    needs: index
    strategy:
      matrix:
        include:
          - {runner: ubuntu-24.04, target: x86_64-unknown-linux-gnu}
          - {runner: ubuntu-24.04-arm, target: aarch64-unknown-linux-gnu}
          - {runner: macos-latest, target: x86_64-apple-darwin}
          - {runner: macos-latest, target: aarch64-apple-darwin}
          - {runner: windows-latest, target: x86_64-pc-windows-msvc}
    runs-on: ${{ matrix.runner }}
    env:
      KUBECTL_SAFEGUARDS_IMAGE: ${{ needs.index.outputs.image }}
      TARGET: ${{ matrix.target }}
      # The Windows runner has no NASM, which the TLS library would otherwise need.
      AWS_LC_SYS_PREBUILT_NASM: "1"
    steps:
      - uses: actions/checkout@v4
      - run: rustup update stable && rustup target add "$TARGET" && .ci/package build "$TARGET"
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.target }}
          path: dist/bin

  publish:
    needs: build
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    steps:
      - uses: actions/checkout@v4
      - uses: actions/download-artifact@v4
        with:
          path: dist/bin
          merge-multiple: true
      - run: .ci/package archive "$GITHUB_SERVER_URL/$GITHUB_REPOSITORY"
      - env:
          GH_TOKEN: ${{ github.token }}
        run: gh release create "$GITHUB_REF_NAME" --notes-file CHANGELOG.md dist/*.tar.gz dist/checksums.txt dist/safeguards.yaml dist/install.sh
