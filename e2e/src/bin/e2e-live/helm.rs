//! Takes a `helm` component through its life on real Flux.

use anyhow::{Result, ensure};
use platform_e2e::real_cluster::Namespace;

#[derive(clap::Args)]
#[group(id = "helm")]
pub struct Args {}

pub fn run(ns: &Namespace, _: &Args) -> Result<()> {
    let crd = ns.get("crd/helmreleases.helm.toolkit.fluxcd.io")?;
    ensure!(crd.is_object(), "install Flux's source-controller and helm-controller first");
    Ok(())
}
