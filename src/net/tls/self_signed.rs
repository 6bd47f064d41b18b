//! Generates a self-signed certificate for local use, and a kubeconfig that trusts it.

use std::net::{Ipv4Addr, SocketAddr};
use std::path::Path;

use anyhow::{Context, ensure};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use rustls::pki_types::PrivatePkcs8KeyDer;
use rustls::sign::CertifiedKey;
use serde_json::json;

use super::PROVIDER;

const HEADER: &str = "# Written by `specgate serve --tls-self-signed`, and replaced at each start.\n";

/// Writes `kubeconfig` with a context for each workspace, and the certificate beside it with the extension `.crt`.
/// The key never leaves memory.
pub fn generate(
    mut address: SocketAddr,
    path_prefix: &str,
    workspaces: &[impl AsRef<str>],
    kubeconfig: &Path,
) -> anyhow::Result<CertifiedKey> {
    require_writable(kubeconfig)?;
    if address.ip().is_unspecified() {
        address.set_ip(Ipv4Addr::LOCALHOST.into());
    }
    let generated = rcgen::generate_simple_self_signed(["localhost".to_owned(), address.ip().to_string()])?;
    let certificate = generated.cert.pem();
    let mut clusters = Vec::new();
    let mut contexts = Vec::new();
    for workspace in workspaces.iter().map(AsRef::as_ref) {
        let name = workspace.strip_prefix("root:").unwrap_or("specgate");
        let server = format!("https://{address}{path_prefix}/clusters/{workspace}");
        let cluster = json!({"server": server, "certificate-authority-data": STANDARD.encode(&certificate)});
        clusters.push(json!({"name": name, "cluster": cluster}));
        contexts.push(json!({"name": name, "context": {"cluster": name, "user": "specgate"}}));
    }
    let config = json!({
        "apiVersion": "v1",
        "kind": "Config",
        "current-context": contexts.first().map(|context| &context["name"]),
        "clusters": clusters,
        // With no credential at all, kubectl would ask for a password.
        "users": [{"name": "specgate", "user": {"token": "replace-me"}}],
        "contexts": contexts,
    });
    let config = format!("{HEADER}{}", serde_saphyr::to_string(&config)?);
    for (file, text) in [(kubeconfig.to_owned(), config), (kubeconfig.with_added_extension("crt"), certificate)] {
        std::fs::write(&file, text).with_context(|| format!("cannot write {}", file.display()))?;
    }
    let key = PrivatePkcs8KeyDer::from(generated.signing_key.serialize_der());
    Ok(CertifiedKey::from_der(vec![generated.cert.der().clone()], key.into(), &PROVIDER)?)
}

pub fn require_writable(kubeconfig: &Path) -> anyhow::Result<()> {
    ensure!(!kubeconfig.is_dir(), "{} is a folder: give --tls-self-signed a new file", kubeconfig.display());
    let is_ours = std::fs::read(kubeconfig).map_or(true, |old| old.is_empty() || old.starts_with(HEADER.as_bytes()));
    ensure!(
        is_ours,
        "{} was not written by specgate, or was edited: delete it, or give --tls-self-signed a new file",
        kubeconfig.display()
    );
    let has_folder = kubeconfig.parent().is_some_and(|folder| folder.as_os_str().is_empty() || folder.is_dir());
    ensure!(has_folder, "cannot write {}: its folder does not exist", kubeconfig.display());
    Ok(())
}
