# `./dev image` lays out the same files without a container engine.
FROM docker.io/library/rust:1.95-bookworm AS build
WORKDIR /src
COPY . .
RUN --mount=type=cache,target=/usr/local/cargo/registry --mount=type=cache,target=/src/target \
    cargo build --release --locked --package platform-operator \
    && scripts/rootfs /rootfs target/release/platform-operator \
    && install -m 644 LICENSE /rootfs

FROM scratch
COPY --from=build /rootfs /
ENV PATH=/
# Numeric, so that the kubelet can verify runAsNonRoot. Any other UID works too.
USER 65532:65532
ENTRYPOINT ["/platform-operator"]
