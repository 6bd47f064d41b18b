//! Runs a kubeconfig's exec credential plugin, once for all of specgate's clients.
//!
//! kube would run it three times for each client that it builds, on the thread that builds it.

use std::io::IsTerminal;
use std::process::Stdio;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};

use anyhow::{Context, anyhow, ensure};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use k8s_openapi::jiff::Timestamp;
use kube::config::{AuthInfo, ExecConfig, ExecInteractiveMode};
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::process::Command;
use tokio::sync::Mutex;

use crate::util::text;

/// Enough for a person to log in.
const TIMEOUT: Duration = Duration::from_secs(300);
/// The wait between runs doubles while the plugin fails or its credentials soon become unusable.
const MIN_BACKOFF: Duration = Duration::from_secs(1);
const MAX_BACKOFF: Duration = Duration::from_secs(30);

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Credential {
    token: Option<String>,
    client_certificate_data: Option<String>,
    client_key_data: Option<String>,
    expiration_timestamp: Option<Timestamp>,
    #[serde(skip)]
    is_rejected: AtomicBool,
}

impl Credential {
    pub fn is_usable(&self) -> bool {
        !self.is_rejected.load(Relaxed) && self.expiration_timestamp.is_none_or(|expiry| Timestamp::now() < expiry)
    }

    /// Call this when a server answers the credential with 401.
    pub fn reject(&self) {
        self.is_rejected.store(true, Relaxed);
    }

    pub fn put_into(&self, user: &mut AuthInfo) {
        if let Some(token) = &self.token {
            user.token.get_or_insert_with(|| token.clone().into());
        }
        if let Some(certificate) = &self.client_certificate_data
            && let Some(key) = &self.client_key_data
        {
            user.client_certificate_data = Some(STANDARD.encode(certificate));
            user.client_key_data = Some(STANDARD.encode(format!("{key}\n")).into());
        }
    }
}

/// Shared by all clients that wait for the same run.
type Outcome = Result<Arc<Credential>, Arc<anyhow::Error>>;

struct LastRun {
    /// The kubeconfig may have changed since.
    config: Value,
    outcome: Outcome,
    ended: Instant,
    backoff: Duration,
}

#[derive(Clone, Default)]
pub struct Plugin(Arc<Mutex<Option<LastRun>>>);

impl Plugin {
    pub async fn credential(&self, config: ExecConfig) -> anyhow::Result<Arc<Credential>> {
        // Spawned, so that a cancelled request does not end the run that others wait for.
        let outcome = tokio::spawn(self.clone().reuse_or_run(config)).await?;
        outcome.map_err(anyhow::Error::msg)
    }

    async fn reuse_or_run(self, config: ExecConfig) -> Outcome {
        let mut last_run = self.0.lock().await;
        let mut backoff = MIN_BACKOFF;
        if let Some(last) = last_run.as_ref().filter(|last| last.config == json!(config)) {
            let age = last.ended.elapsed();
            if age < last.backoff || last.outcome.as_ref().is_ok_and(|credential| credential.is_usable()) {
                return last.outcome.clone();
            }
            if age < MAX_BACKOFF * 2 {
                backoff = MAX_BACKOFF.min(last.backoff * 2);
            }
        }
        let name = config.command.clone().unwrap_or_default();
        let outcome = run(&config).await.map_err(|error| anyhow!("the credential plugin {name:?} {error:#}"));
        let outcome = outcome.map(Arc::new).map_err(Arc::new);
        *last_run = Some(LastRun { config: json!(config), outcome: outcome.clone(), ended: Instant::now(), backoff });
        outcome
    }
}

pub fn require_installed(config: &ExecConfig) -> anyhow::Result<()> {
    let name = config.command.as_ref().context("the credential plugin has no command")?;
    let own_path = variables(config).find(|(name, _)| *name == "PATH").map(|(_, value)| value.into());
    let found = which::which_in(name, own_path.or_else(|| std::env::var_os("PATH")), ".");
    ensure!(found.is_ok(), "the credential plugin {name:?} {}: it is missing or not executable", cannot_start(config));
    Ok(())
}

fn cannot_start(config: &ExecConfig) -> String {
    match &config.install_hint {
        Some(hint) => format!("cannot be started ({})", hint.trim()),
        None => "cannot be started".into(),
    }
}

fn variables(config: &ExecConfig) -> impl Iterator<Item = (&String, &String)> {
    config.env.iter().flatten().filter_map(|variable| variable.get("name").zip(variable.get("value")))
}

async fn run(config: &ExecConfig) -> anyhow::Result<Credential> {
    #[derive(Deserialize)]
    struct Output {
        status: Credential,
    }

    let mut command = command(config)?;
    let child = command.spawn().with_context(|| cannot_start(config))?;
    let output = tokio::time::timeout(TIMEOUT, child.wait_with_output()).await;
    let output = output.map_err(|_| anyhow!("has not ended within {TIMEOUT:?}"))??;
    ensure!(output.status.success(), "has failed with {}", output.status);
    // The parser's message could quote the credential.
    let printed: Output = text::from_yaml(&String::from_utf8_lossy(&output.stdout))
        .map_err(|_| anyhow!("has printed no ExecCredential"))?;
    let credential = printed.status;
    ensure!(
        credential.token.is_some() || credential.client_key_data.is_some(),
        "has printed neither a token nor a client certificate"
    );
    Ok(credential)
}

fn command(config: &ExecConfig) -> anyhow::Result<Command> {
    let is_interactive = config.interactive_mode != Some(ExecInteractiveMode::Never) && std::io::stdin().is_terminal();
    ensure!(
        is_interactive || config.interactive_mode != Some(ExecInteractiveMode::Always),
        "has interactiveMode Always, and standard input is not a terminal"
    );
    let mut info =
        json!({"apiVersion": config.api_version, "kind": "ExecCredential", "spec": {"interactive": is_interactive}});
    if config.provide_cluster_info {
        info["spec"]["cluster"] = json!(config.cluster);
    }
    let mut command = Command::new(config.command.as_ref().context("has no command")?);
    command.args(config.args.iter().flatten());
    command.envs(variables(config));
    command.env("KUBERNETES_EXEC_INFO", info.to_string());
    command.stdin(if is_interactive { Stdio::inherit() } else { Stdio::null() });
    command.stdout(Stdio::piped());
    command.kill_on_drop(true);
    Ok(command)
}
