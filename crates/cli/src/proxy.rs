//! Choosing a proxy as kubectl does, so that the plugin reaches every cluster that kubectl reaches.

use std::env;
use std::net::IpAddr;

use http::Uri;
use hyper_util::client::proxy::matcher::Matcher;
use kube::Config;

/// Corrects the proxy that kube has taken from the environment. A kubeconfig's `proxy-url` stays.
pub fn follow_kubectl(config: &mut Config) {
    let written =
        ["HTTPS_PROXY", "https_proxy"].iter().find_map(|name| env::var(name).ok().filter(|it| !it.is_empty()));
    let Some(written) = written.filter(|it| it.parse().ok() == config.proxy_url) else { return };
    // kube does not let `example.com` in NO_PROXY stand for its subdomains, nor exempt a local cluster.
    if is_loopback(&config.cluster_url) || Matcher::from_env().intercept(&config.cluster_url).is_none() {
        config.proxy_url = None;
    } else if !written.contains("://") {
        config.proxy_url = format!("http://{written}").parse().ok();
    }
}

fn is_loopback(server: &Uri) -> bool {
    let host = server.host().unwrap_or_default().trim_matches(['[', ']']);
    host == "localhost" || host.parse().is_ok_and(|address: IpAddr| address.is_loopback())
}
