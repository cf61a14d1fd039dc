# Packaging, and the tests that need real pods. Imported by the justfile.

build_dir := env("CARGO_TARGET_DIR", "target")
release := `sed -n 's/^version = "\(.*\)"/\1/p' Cargo.toml`

# Write the CRDs, docs/api.md and the files under deploy/ from the Rust types and the chart
generate: (_bin "platform-operator")
    scripts/generate "{{ build_dir }}/debug/platform-operator"

# Check that generated files are current, and test the chart, the Argo CD health checks, the workflows and the packages
packaging-check: (_bin "platform-operator") (_bin "demo")
    scripts/generate "{{ build_dir }}/debug/platform-operator" --check
    scripts/check-chart
    kubectl kustomize deploy >/dev/null
    lua deploy/argocd/health_test.lua
    actionlint
    scripts/check-packages "{{ build_dir }}/debug/demo" --quick

# Bring examples/shop.yaml up with programs installed from the packaged crates, and with those from `cargo install --git`
install-test: (_bin "demo")
    scripts/check-packages "{{ build_dir }}/debug/demo"

# Build the controller's image into dist/image.tar with no container engine; the profile is release or debug
image name=("localhost/platform-operator:" + release) profile="release":
    #!/usr/bin/env bash
    set -euo pipefail
    case $2 in
      release) cargo build --release --locked --package platform-operator ;;
      debug) cargo build --workspace --locked --bin platform-operator ;;
      *) echo "the profile is release or debug, not '$2'" >&2; exit 1 ;;
    esac
    root=$(mktemp -d)
    trap 'rm -rf "$root"' EXIT
    chmod 755 "$root"
    scripts/rootfs "$root" "{{ build_dir }}/$2/platform-operator"
    install -m 644 LICENSE "$root"
    scripts/image "$1" "$root" dist/image.tar /platform-operator
    echo "dist/image.tar holds $1"

# Drive a one-node cluster with real pods (needs root): up, down, exec CMD and more, listed in scripts/node
node *args: _node-tools
    @scripts/node "$@"

# Install the chart on a one-node cluster and test it with real pods (needs root)
e2e-node profile="debug":
    #!/usr/bin/env bash
    set -euo pipefail
    if ! reason=$(scripts/node check 2>&1); then
      echo "e2e-node skipped: ${reason#node: }"
      exit
    fi
    just _node-tools _bin e2e-node image "localhost/platform-operator:{{ release }}" "$1"
    NODE_NETNS=${NODE_NETNS:-platform-e2e} NODE_VOLUMES=0 scripts/node run "{{ build_dir }}/debug/e2e-node" dist/image.tar

# Test against real CloudNativePG, Strimzi and Flux in the cluster that --kubeconfig names; see --help
e2e-live *flags: (_bin "e2e-live") (_bin "kubectl-platform")
    @exec "{{ build_dir }}/debug/e2e-live" "$@"

_bin name:
    cargo build --workspace --locked --bin "$1"

# Only the node needs these, so ./dev does not install them.
_node-tools:
    #!/usr/bin/env bash
    set -euo pipefail
    pin=$(sed -n 's/^kubernetes-server=/kubernetes-node=/p' tools.txt)
    grep -qsxF "$pin" .tools/node/installed && exit
    conda=$(command -v micromamba || command -v mamba || command -v conda)
    rm -rf .tools/node
    "$conda" create --quiet --yes --prefix "$PWD/.tools/node" --override-channels --channel conda-forge "$pin" coredns=1.8.4 >&2
    echo "$pin" >.tools/node/installed

# Test `kubectl platform why` on a one-node cluster with real pods (needs root)
e2e-why: _node-tools (_bin "platform-operator") (_bin "kubectl-platform")
    cargo test --workspace --locked --test scenarios_cli --no-run
    E2E_ON_NODE=1 NODE_NETNS=${NODE_NETNS:-platform-why} NODE_VOLUMES=0 scripts/node run \
      cargo test --workspace --frozen --test scenarios_cli -- --ignored --nocapture real_pods
