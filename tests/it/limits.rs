//! Whoever holds the most of a shared resource gives way, and everybody else is served.

use bytes::Bytes;
use http_body::Frame;
use tokio::io::AsyncWriteExt;
use tokio::net::TcpStream;

use crate::proxy::{emit, watchable};
use crate::support::fixtures::*;
use crate::support::frames::{Ending, FramedUpstream};
use crate::support::*;

const PODS: &str = "/clusters/root:a/api/v1/pods";
const WATCH: &str = "/clusters/root:a/api/v1/pods?watch=true";

async fn limit(server: &Specgate, metric: &str, resource: &str) -> f64 {
    server.metric(&format!("limit_{metric}{{resource=\"{resource}\"}}")).await
}

async fn assert_serves_others(server: &Specgate) {
    for path in [PODS, "/livez", "/readyz"] {
        assert_eq!(server.get_as("modest", path).await.status, 200, "{path}");
    }
}

/// Sends 1 MiB to each watch, or as much as it takes.
fn flood(senders: Vec<tokio::sync::mpsc::Sender<std::io::Result<Frame<Bytes>>>>, event: &str) {
    for sender in senders {
        let event = Bytes::from(format!("{event}\n"));
        tokio::spawn(async move {
            for _ in 0..(1 << 20) / event.len() {
                let _ = sender.send(Ok(Frame::data(event.clone()))).await;
            }
            sender.closed().await;
        });
    }
}

#[tokio::test]
async fn stalled_watches_are_ended_to_stay_within_the_buffer_size() {
    let event = json!({"type": "ADDED", "object": {"metadata": {"resourceVersion": "1"}, "a": "x".repeat(4000)}});
    for path in [WIDGETS, ALL_WIDGETS] {
        let (authority, (senders, script)) = (Authority::new("ca"), watchable());
        let upstream = Upstream::start_tls(&authority, script).await;
        let folder = fleet(&[&upstream.url]);
        let ca = authority.write(&folder, "ca.crt");
        let server = folder
            .serve(&["--upstream-ca", &ca, "--upstream", &upstream.url, "--auth=none", "--buffer-size=8MiB"])
            .await;
        let watch = format!("{path}?watch=true");
        let mut connection = Multiplexed::connect(server.address, 16 << 10).await;
        let mut modest = connection.start(WATCH, Some("modest")).await.unwrap().into_body();
        let mut stalled = Vec::new();
        for _ in 0..40 {
            stalled.push(connection.start(&watch, Some("greedy")).await.unwrap().into_body());
        }
        let mut senders = std::mem::take(&mut *senders.lock());
        let greedy = senders.split_off(1);
        flood(greedy.clone(), &event.to_string());
        eventually("most are ended", async || greedy.iter().filter(|it| it.is_closed()).count() >= 32).await;
        assert!(limit(&server, "used", "buffered_bytes").await <= f64::from(8 << 20));
        assert!(limit(&server, "evictions_total", "buffered_bytes").await >= 32.0);
        emit(&senders[0], "{}\n").await;
        assert_eq!(modest.data().await.unwrap().unwrap(), "{}\n");
        assert_serves_others(&server).await;

        // An ended watch never looks as if it had delivered everything.
        let ended = &mut stalled[greedy.iter().position(|it| it.is_closed()).unwrap()];
        let mut text = Vec::new();
        let is_reset = loop {
            match ended.data().await {
                Some(Ok(data)) => {
                    ended.flow_control().release_capacity(data.len()).unwrap();
                    text.extend(data);
                }
                end => break end.is_some(),
            }
        };
        assert!(is_reset || String::from_utf8_lossy(&text).lines().last().unwrap().contains("\"code\":429"));
        drop((stalled, modest, connection));
        eventually("all is released", async || limit(&server, "used", "buffered_bytes").await == 0.0).await;
    }
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn a_small_unread_event_does_not_keep_a_read_buffer_alive() {
    let (authority, (senders, watchable)) = (Authority::new("ca"), watchable());
    // Each event arrives in the middle of a list, and so in the same read.
    let script = move |seen: &Seen| {
        if !seen.path.ends_with("pods") {
            return watchable(seen);
        }
        let ((list, response), watches) = (streamed(), senders.lock().clone());
        tokio::spawn(async move {
            for _ in 0..4 {
                let _ = list.send(Ok(Frame::data(vec![b'x'; 60_000].into()))).await;
                for watch in &watches {
                    let _ = watch.send(Ok(Frame::data(vec![b'x'; 500].into()))).await;
                }
            }
        });
        Some(response)
    };
    let upstream = Upstream::start_tls(&authority, script).await;
    let folder = Folder::new();
    let server =
        Specgate::start(&["--upstream", &upstream.url, "--upstream-ca", &authority.write(&folder, "ca.crt")]).await;
    let resident_kib = || {
        let status = std::fs::read_to_string(format!("/proc/{}/status", server.child.id())).unwrap();
        let value = status.lines().find_map(|line| line.strip_prefix("RssAnon:")).unwrap();
        value.trim_end_matches("kB").trim().parse::<usize>().unwrap()
    };
    let mut connection = Multiplexed::connect(server.address, 256 << 10).await;
    let mut list = async || {
        let mut body = connection.start(PODS, Some("a")).await.unwrap().into_body();
        while let Some(data) = body.data().await {
            body.flow_control().release_capacity(data.unwrap().len()).unwrap();
        }
    };
    list().await;
    // A connection for each worker thread, so that one of them shares the lists' upstream connection.
    let mut unread = Vec::new();
    for _ in 0..std::thread::available_parallelism().unwrap().get() {
        let mut stalled = Multiplexed::connect(server.address, 0).await;
        unread.push((stalled.start(WATCH, Some("a")).await.unwrap(), stalled));
    }
    let before = resident_kib();
    for _ in 0..400 {
        list().await;
    }
    assert!(resident_kib() < before + 12_000, "{before} KiB became {}", resident_kib());
}

#[tokio::test]
async fn an_expired_token_does_not_strand_other_callers_watches_on_connections() {
    let (authority, folder) = (Authority::new("ca"), Folder::new());
    let upstream = FramedUpstream::start(&authority).await;
    let server = fleet(&[&upstream.url]).serve(&["--upstream-ca", &authority.write(&folder, "ca.crt")]).await;
    let mut connection = Multiplexed::connect(server.address, 1000).await;
    let mut watches = Vec::new();
    for _ in 0..30 {
        upstream.expect(&[Ending::Stream, Ending::Unauthorized]);
        watches.push(connection.start(&format!("{WIDGETS}?watch=true"), Some("good")).await.unwrap());
        assert_eq!(connection.start(WIDGETS, Some("expired")).await.unwrap().status(), 401);
    }
    assert!(watches.iter().all(|watch| watch.status() == 200));
    // The client's, the first watch's, the other watches', and the last 401's.
    assert!((3.0..=4.0).contains(&limit(&server, "used", "file_descriptors").await));
}

#[tokio::test]
async fn one_caller_gets_every_watch_until_another_wants_one_however_it_spells_its_token() {
    let (_senders, script) = watchable();
    let upstream = Upstream::start(script).await;
    let server = Specgate::start(&["--upstream", &upstream.url, "--max-watches-per-workspace=10"]).await;
    let mut connection = Multiplexed::connect(server.address, 1000).await;
    let mut leaked = Vec::new();
    for number in 0..12 {
        leaked.push(connection.start(WATCH, Some(&format!("leaky {number}"))).await.unwrap());
    }
    assert_eq!(
        Vec::from_iter(leaked.iter().map(|it| it.status().as_u16())),
        [[200; 10].as_slice(), &[429; 2]].concat()
    );
    let admin = connection.start(WATCH, Some("admin")).await.unwrap();
    assert_eq!(admin.status(), 200);
    let last_event: Value = serde_json::from_slice(&leaked[0].body_mut().data().await.unwrap().unwrap()).unwrap();
    assert_eq!((&last_event["type"], &last_event["object"]["code"]), (&json!("ERROR"), &json!(429)));
    assert_eq!(connection.start(WATCH, Some("leaky")).await.unwrap().status(), 429);
}

#[tokio::test]
async fn connections_that_send_nothing_or_half_a_request_shut_nobody_out() {
    let upstream = Upstream::ok().await;
    let half = format!("GET / HTTP/1.1\r\na: {}", "x".repeat(200_000));
    for (files, text, resource) in [(256, "", "file_descriptors"), (1024, &half, "buffered_bytes")] {
        let server = Specgate::start_with_files(files, &["--upstream", &upstream.url, "--buffer-size=8MiB"]).await;
        let mut held = Vec::new();
        for _ in 0..160 {
            let mut socket = TcpStream::connect(server.address).await.unwrap();
            let _ = socket.write_all(text.as_bytes()).await;
            held.push(socket);
        }
        let is_full = async || limit(&server, "used", resource).await > limit(&server, "max", resource).await * 0.9;
        eventually("the limit is reached", is_full).await;
        assert_serves_others(&server).await;
        assert!(!server.log().contains("cannot accept"));
    }
}

#[tokio::test]
async fn watches_that_each_need_an_upstream_connection_leave_some_for_others() {
    let (_senders, script) = watchable();
    let upstream = Upstream::start(script).await;
    let server = Specgate::start_with_files(256, &["--upstream", &upstream.url]).await;
    let mut connection = Multiplexed::connect(server.address, 1000).await;
    let mut watches = Vec::new();
    for _ in 0..260 {
        watches.push(connection.start(WATCH, Some("greedy")).await.unwrap());
    }
    let count = |code| watches.iter().filter(|watch| watch.status() == code).count();
    assert!(
        count(200) as f64 >= limit(&server, "max", "file_descriptors").await - 4.0
            && count(429) > 0
            && count(200) + count(429) == 260,
        "{} were served",
        count(200)
    );
    assert_serves_others(&server).await;
}

#[tokio::test]
async fn a_tunnel_gives_way_to_another_callers_watch() {
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let upstream = format!("http://{}", listener.local_addr().unwrap());
    let _upstream = tokio_util::task::AbortOnDropHandle::new(tokio::spawn(async move {
        let mut open = Vec::new();
        while let Ok((mut socket, _)) = listener.accept().await {
            let _ = tokio::io::AsyncReadExt::read(&mut socket, &mut [0; 4096]).await;
            let _ = socket.write_all(b"HTTP/1.1 101 Switching\r\nconnection: upgrade\r\nupgrade: spdy\r\n\r\n").await;
            open.push(socket);
        }
    }));
    let server = fleet(&[&upstream]).serve(&["--max-watches-per-workspace=2"]).await;
    let tunnel = |token| {
        let (client, head) = (server.client(), "host: a\r\nconnection: upgrade\r\nupgrade: spdy");
        let request = format!("GET {WIDGETS}?watch=true HTTP/1.1\r\n{head}\r\nauthorization: Bearer {token}\r\n\r\n");
        tokio::spawn(async move { client.raw(request).await })
    };
    let oldest = tunnel("greedy");
    eventually("it is open", async || server.metric("open_watches").await == 1.0).await;
    let newer = tunnel("greedy");
    eventually("both are open", async || server.metric("open_watches").await == 2.0).await;
    let modest = tunnel("modest");
    assert!(oldest.await.unwrap().starts_with("HTTP/1.1 101"));
    assert!(!newer.is_finished() && !modest.is_finished());
}

#[tokio::test]
async fn by_default_one_workspace_may_have_a_large_clusters_requests_and_the_log_has_the_totals() {
    let (authority, folder) = (Authority::new("ca"), Folder::new());
    let upstream = Upstream::start_tls(&authority, |seen| reply(200, "{}").filter(|_| seen.path != PODS)).await;
    let flags =
        ["--upstream", &upstream.url, "--upstream-ca", &authority.write(&folder, "ca.crt"), "--max-connections=900"];
    let server = Specgate::start_with_files(1024, &flags).await;
    let mut connection = Multiplexed::connect(server.address, 1000).await;
    let _slow = Vec::from_iter((0..900).map(|node| connection.start(PODS, Some(&format!("node{node}")))));
    eventually("all are sent", async || upstream.seen().iter().filter(|seen| seen.path == PODS).count() == 900).await;
    let log = server.log();
    assert!(log.contains("callers share ") && log.contains("--max-connections is 900, but there is room for only"));
}

#[tokio::test]
async fn a_short_response_keeps_its_trailers() {
    let (authority, folder) = (Authority::new("ca"), Folder::new());
    let upstream = Upstream::start_tls(&authority, |_| {
        let (sender, mut response) = streamed();
        response.headers_mut().insert("content-length", 2.into());
        tokio::spawn(async move {
            emit(&sender, "{}").await;
            let trailers = http::HeaderMap::from_iter([("x-sum".parse().unwrap(), 1.into())]);
            let _ = sender.send(Ok(Frame::trailers(trailers))).await;
        });
        Some(response)
    })
    .await;
    let server = fleet(&[&upstream.url]).serve(&["--upstream-ca", &authority.write(&folder, "ca.crt")]).await;
    let answer = server.client().http2().get(WIDGETS, &[]).await;
    assert!(answer.body == "{}" && answer.trailers.unwrap()["x-sum"] == "1");
}

#[tokio::test]
async fn an_idle_connection_is_charged_for_the_buffer_that_its_upload_has_grown() {
    let upstream = Upstream::ok().await;
    let server = fleet(&[&upstream.url]).serve(&[]).await;
    let mut socket = TcpStream::connect(server.address).await.unwrap();
    let request =
        format!("POST {WIDGETS} HTTP/1.1\r\nhost: a\r\ncontent-length: 3000000\r\n\r\n{}", "x".repeat(3_000_000));
    socket.write_all(request.as_bytes()).await.unwrap();
    tokio::io::AsyncReadExt::read_u8(&mut socket).await.unwrap();
    assert!(limit(&server, "used", "buffered_bytes").await > 50_000.0);
}

#[tokio::test]
async fn a_health_check_under_the_path_prefix_is_answered_at_the_limit() {
    let server = Folder::new().serve(&["--max-connections=1", "--path-prefix=/k8s"]).await;
    let mut holder = Multiplexed::connect(server.address, 1 << 16).await;
    assert_eq!(holder.start("/k8s/apis", None).await.unwrap().status(), 200);
    assert_eq!([server.get("/k8s/livez").await.status, server.get("/k8s/apis").await.status], [200, 429]);
}
