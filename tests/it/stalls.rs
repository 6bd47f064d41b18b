//! A reader who stops is cut off, and holds little until then.

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpSocket;

use crate::proxy::{emit, watchable};
use crate::support::fixtures::*;
use crate::support::*;

const V2: &str = "/clusters/root:large/openapi/v2";

/// Its workspace `root:large` has a v2 of 12 MB, which is more than the kernel buffers.
fn with_a_large_workspace(endpoint: &str) -> Folder {
    let wordy = |number: usize| {
        let field = json!({"type": "string", "description": format!("{number}{}", " word".repeat(200_000))});
        crd_of("example.com", &format!("Kind{number}"), json!({"type": "object", "properties": {"a": field}}))
    };
    let folder = fleet(&[endpoint]);
    folder.write("large/crds.json", (0..12).map(|number| wordy(number).to_string()).collect::<String>());
    folder
}

/// Reads what the window has let through, without opening it.
async fn is_reset(mut body: h2::RecvStream) -> bool {
    loop {
        match tokio::time::timeout(DEADLINE, body.data()).await.expect("the stream is never ended") {
            Some(Ok(_)) => {}
            ending => return ending.is_some_and(|ending| ending.is_err_and(|error| error.is_reset())),
        }
    }
}

#[tokio::test]
async fn a_stalled_stream_is_reset_and_an_idle_watch_beside_it_is_not() {
    for cache_size in ["128MiB", "1MiB"] {
        let (senders, script) = watchable();
        let upstream = Upstream::start(script).await;
        let server =
            with_a_large_workspace(&upstream.url).serve(&["--stall-timeout=500ms", "--cache-size", cache_size]).await;
        let mut connection = Multiplexed::connect(server.address, 4).await;
        let mut idle = connection.start(&format!("{WIDGETS}?watch=true"), None).await.unwrap().into_body();
        let backed_up = connection.start(&format!("{WIDGETS}?watch=true"), None).await.unwrap().into_body();
        let senders = senders.lock().clone();
        for _ in 0..2 {
            emit(&senders[1], "more than the window\n").await;
        }
        assert!(is_reset(connection.start(V2, None).await.unwrap().into_body()).await, "{cache_size}");
        assert!(is_reset(backed_up).await);
        emit(&senders[0], "{}\n").await;
        assert_eq!(idle.data().await.unwrap().unwrap(), "{}\n");
    }
}

#[tokio::test]
async fn a_connection_that_takes_nothing_is_closed_and_one_that_pauses_gets_everything() {
    let folder = with_a_large_workspace("http://127.0.0.1:1");
    for (cache_size, stall_timeout, is_whole) in
        [("128MiB", "300ms", false), ("1MiB", "300ms", false), ("1MiB", "1m", true)]
    {
        let server = folder.serve(&["--stall-timeout", stall_timeout, "--cache-size", cache_size]).await;
        let socket = TcpSocket::new_v4().unwrap();
        socket.set_recv_buffer_size(64 << 10).unwrap();
        let mut socket = socket.connect(server.address).await.unwrap();
        socket.write_all(format!("GET {V2} HTTP/1.0\r\n\r\n").as_bytes()).await.unwrap();
        let mut answer = vec![socket.read_u8().await.unwrap()];
        if !is_whole {
            eventually("it is closed", async || server.metric("open_connections").await == 0.0).await;
            continue;
        }
        // Long enough for all that was held for this reader to be dropped.
        tokio::time::sleep(std::time::Duration::from_secs(3)).await;
        socket.read_to_end(&mut answer).await.unwrap();
        assert!(answer.ends_with(&folder.serve(&[]).await.get(V2).await.body));
    }
}

#[tokio::test]
async fn a_reader_too_slow_for_the_kernel_to_call_its_socket_writable_is_not_cut_off() {
    let server = with_a_large_workspace("http://127.0.0.1:1").serve(&["--stall-timeout=2s"]).await;
    let socket = TcpSocket::new_v4().unwrap();
    socket.set_recv_buffer_size(64 << 10).unwrap();
    let mut socket = socket.connect(server.address).await.unwrap();
    socket.write_all(format!("GET {V2} HTTP/1.0\r\n\r\n").as_bytes()).await.unwrap();
    for _ in 0..50 {
        socket.read_exact(&mut [0; 20_000]).await.unwrap();
        tokio::time::sleep(std::time::Duration::from_millis(100)).await;
    }
    let mut rest = Vec::new();
    socket.read_to_end(&mut rest).await.unwrap();
    assert!(server.get(V2).await.body.ends_with(&rest) && !rest.is_empty());
}

#[tokio::test]
async fn readers_of_a_document_that_outgrew_the_cache_share_one_build() {
    let server = with_a_large_workspace("http://127.0.0.1:1").serve(&["--cache-size=72MiB"]).await;
    let bundle = "/clusters/root:large/openapi/bundle";
    let mut connection = Multiplexed::connect(server.address, 4).await;
    let requests: Vec<_> = (0..30).map(|_| connection.start(bundle, None)).collect();
    let unread = futures_util::future::try_join_all(requests).await.unwrap();
    assert!(unread.iter().all(|response| response.headers().contains_key("content-length")));
    assert_consistent(&server.get(bundle).await.json());
    assert!(server.metric("cache_evictions_total{cache=\"bundles\"}").await > 0.0);
    // An outline, paths and schemas for each kind, and an outline and a fragment for the rest.
    assert_eq!(server.metric("cache_builds_total{cache=\"bundles\"}").await, 12.0 * 3.0 + 2.0);
}

#[tokio::test]
async fn an_http2_reader_that_keeps_reading_one_large_event_is_not_reset() {
    let object = json!({"metadata": {"resourceVersion": "1"}, "data": "x".repeat(1 << 20)});
    let event = format!("{}\n", json!({"type": "ADDED", "object": object}));
    let length = event.len();
    let upstream = Upstream::start(move |_| reply(200, &event)).await;
    let server = fleet(&[&upstream.url]).serve(&["--stall-timeout=1s"]).await;
    let mut connection = Multiplexed::connect(server.address, 16 << 10).await;
    let mut body = connection.start(&format!("{ALL_WIDGETS}?watch=true"), None).await.unwrap().into_body();
    let mut read = 0;
    while read < length {
        let size = body.data().await.unwrap().unwrap().len();
        read += size;
        tokio::time::sleep(std::time::Duration::from_micros(size as u64 * 2)).await;
        body.flow_control().release_capacity(size).unwrap();
    }
}

#[tokio::test]
async fn a_slow_upload_is_not_the_upstreams_time_and_one_that_stops_is_refused() {
    let upstream = Upstream::start(|seen| reply(200, seen.body.len()).filter(|_| seen.body != "hang")).await;
    let server = fleet(&[&upstream.url]).serve(&["--upstream-timeout=500ms", "--stall-timeout=2s"]).await;
    let upload = async |pieces: &[&str]| {
        let mut socket = tokio::net::TcpStream::connect(server.address).await.unwrap();
        socket.write_all(format!("POST {WIDGETS} HTTP/1.0\r\ncontent-length: 4\r\n\r\n").as_bytes()).await.unwrap();
        for piece in pieces {
            tokio::time::sleep(std::time::Duration::from_millis(700)).await;
            socket.write_all(piece.as_bytes()).await.unwrap();
        }
        let mut status_line = [0; 12];
        socket.read_exact(&mut status_line).await.unwrap();
        String::from_utf8_lossy(&status_line[9..]).into_owned()
    };
    let codes = tokio::join!(upload(&["s", "l", "o", "w"]), upload(&["ha", "ng"]), upload(&["st"]));
    assert_eq!(<[String; 3]>::from(codes), ["200", "504", "408"]);
}
