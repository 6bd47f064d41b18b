//! The process outlasts what its machine and its peers do to it.

use tokio::net::TcpStream;

use crate::support::fixtures::*;
use crate::support::*;

#[tokio::test]
async fn a_huge_timeout_is_the_upstreams_to_judge_and_as_a_flag_is_refused() {
    const HUGE: &str = "18446744073709551615s1000000000ns";
    let upstream = Upstream::ok().await;
    let server = fleet(&[&upstream.url]).serve(&[]).await;
    for timeout in [HUGE, "9223372036854775807s", "-1s"] {
        assert_eq!(server.get(&format!("{WIDGETS}?timeout={timeout}")).await.status, 200);
    }
    eventually("every connection is counted out", async || server.metric("open_connections").await == 0.0).await;
    for flag in ["--upstream-timeout", "--shutdown-delay"] {
        let output = specgate().args(["serve", flag, HUGE]).output().unwrap();
        assert_eq!(output.status.code(), Some(2));
        assert!(String::from_utf8_lossy(&output.stderr).contains("is too long"));
    }
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn a_change_made_while_there_was_no_descriptor_is_read_once_there_is() {
    use rustix::process::{Pid, Resource, Rlimit, prlimit};
    let folder = Folder::new();
    folder.put("a/crd.yaml", &[crd("example.com", "Widget", "oldField")]);
    let server = Specgate::start_with_files(256, &["--manifests", &folder.path("")]).await;
    server.until("root:a", "oldField", true).await;

    // Clients cannot take every descriptor, so the limit is lowered instead.
    let allow = |files| {
        let limit = Rlimit { current: Some(files), maximum: Some(256) };
        prlimit(Some(Pid::from_child(&server.child)), Resource::Nofile, limit).unwrap();
    };
    allow(3);
    let _waiting = TcpStream::connect(server.address).await.unwrap();
    server.until_logged("cannot accept a connection").await;
    folder.put("a/crd.yaml", &[crd("example.com", "Widget", "newField")]);
    folder.put("b/crd.yaml", &[crd("example.com", "Widget", "otherField")]);
    server.until_logged("cannot be read just now").await;
    allow(256);
    server.until("root:a", "newField", true).await;
    server.until("root:b", "otherField", true).await;
    eventually("it is current", async || server.metric("source_staleness_seconds{feed=\"manifests\"}").await == 0.0)
        .await;
}

/// In how many seconds the kernel probes the peer of the connection that has `port` at the given end.
#[cfg(target_os = "linux")]
fn keepalive_timer(column: usize, port: u16) -> Option<u64> {
    const ESTABLISHED: &str = "01";
    const KEEPALIVE: &str = "02:";
    let table = std::fs::read_to_string("/proc/net/tcp").unwrap();
    table.lines().find_map(|line| {
        let fields: Vec<&str> = line.split_whitespace().collect();
        let is_it = fields[column].ends_with(&format!(":{port:04X}")) && fields[3] == ESTABLISHED;
        let ticks = fields[5].strip_prefix(KEEPALIVE).filter(|_| is_it)?;
        Some(u64::from_str_radix(ticks, 16).unwrap() / 100)
    })
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn the_kernel_probes_a_silent_peer_within_a_minute_on_both_sides() {
    const LOCAL: usize = 1;
    const REMOTE: usize = 2;
    let (_senders, script) = crate::proxy::watchable();
    let upstream = Upstream::start(script).await;
    let server = fleet(&[&upstream.url]).serve(&[]).await;
    let _watch = server.client().watch(WIDGETS).await;
    for (column, port) in [(LOCAL, server.address.port()), (REMOTE, upstream.address.port())] {
        eventually("a probe is due", async || keepalive_timer(column, port).is_some_and(|seconds| seconds <= 60)).await;
    }
}
