//! A write that the upstream never processed is sent again, and any other never is.

use tokio::io::AsyncWriteExt;
use tokio::net::TcpStream;

use crate::support::fixtures::*;
use crate::support::frames::Ending::{GoAwayAfter, GoAwayBefore, Refuse};
use crate::support::frames::FramedUpstream;
use crate::support::*;

async fn in_front(flags: &[&str]) -> (FramedUpstream, Specgate) {
    let authority = Authority::new("ca");
    let upstream = FramedUpstream::start(&authority).await;
    let folder = fleet(&[&upstream.url]);
    let server = folder.serve(&[&["--upstream-ca", &authority.write(&folder, "ca.crt")], flags].concat()).await;
    (upstream, server)
}

fn body_of(size: usize) -> Vec<u8> {
    let mut random = fastrand::Rng::with_seed(size as u64);
    std::iter::repeat_with(|| random.u8(..)).take(size).collect()
}

#[tokio::test]
async fn a_write_that_is_turned_away_is_sent_again_whole() {
    let (upstream, server) = in_front(&[]).await;
    for client in [server.client(), server.client().http2()] {
        for size in [0, 1, 70_000, 4 << 20] {
            upstream.expect(&[GoAwayBefore, Refuse, GoAwayBefore]);
            let body = body_of(size);
            assert_eq!(client.send("POST", WIDGETS, &[], body.clone()).await.status, 200);
            assert!(upstream.bodies() == vec![body; 4], "{size}");
        }
    }
    upstream.expect(&[Refuse]);
    let head = format!("POST {WIDGETS} HTTP/1.1\r\nHost: x\r\nConnection: close\r\nTransfer-Encoding: chunked");
    let answer = server.client().raw(format!("{head}\r\n\r\n2\r\nab\r\n1\r\nc\r\n0\r\n\r\n")).await;
    assert!(answer.starts_with("HTTP/1.1 200"), "{answer}");
    assert_eq!(upstream.bodies(), [b"abc"; 2]);
}

#[tokio::test]
async fn a_write_that_a_goaway_covers_is_neither_repeated_nor_called_retryable() {
    let (upstream, server) = in_front(&[]).await;
    for body in ["", "{}"] {
        upstream.expect(&[GoAwayAfter]);
        let answer = server.client().send("POST", WIDGETS, &[], body).await;
        answer.assert_status(502, &["failed to complete"]);
        assert_eq!((answer.header("retry-after"), upstream.bodies().len()), ("", 1));
    }
}

#[tokio::test]
async fn what_specgate_cannot_send_again_the_client_is_told_to() {
    let (upstream, server) = in_front(&[]).await;
    for (size, endings, attempts) in [((4 << 20) + 1, vec![Refuse], 1), (2, vec![Refuse; 100], 18)] {
        upstream.expect(&endings);
        let answer = server.client().send("POST", WIDGETS, &[], body_of(size)).await;
        answer.assert_status(503, &["rejected the request"]);
        assert_eq!((answer.header("retry-after"), upstream.bodies().len()), ("1", attempts));
    }
}

#[tokio::test]
async fn the_access_checks_answer_never_stands_for_a_write_that_may_have_happened() {
    let overloaded = Upstream::start(|_| {
        let mut answer = kcp::status(429, "too many")?;
        answer.headers_mut().insert("retry-after", 1.into());
        Some(answer)
    })
    .await;
    let (endpoint, server) = in_front(&["--auth=delegate", "--upstream", &overloaded.url]).await;
    endpoint.expect(&[GoAwayAfter]);
    let answer = server.client().send("POST", WIDGETS, &[("authorization", "Bearer t")], "{}").await;
    answer.assert_status(502, &["may have processed"]);
    assert_eq!(answer.header("retry-after"), "");
    assert!(!answer.text().contains("127.0.0.1") && !answer.text().contains("retryAfter"));
}

#[tokio::test]
async fn one_callers_unfinished_uploads_take_no_copy_from_another() {
    let (upstream, server) = in_front(&[]).await;
    let mut unfinished = Vec::new();
    for _ in 0..80 {
        let mut socket = TcpStream::connect(server.address).await.unwrap();
        let head =
            format!("POST {WIDGETS} HTTP/1.1\r\nHost: x\r\nAuthorization: Bearer slow\r\nContent-Length: 4000000");
        socket.write_all(format!("{head}\r\n\r\nx").as_bytes()).await.unwrap();
        unfinished.push(socket);
    }
    for (token, size) in [("Bearer other", 3 << 20), ("Bearer slow", 100)] {
        upstream.expect(&[Refuse]);
        assert_eq!(server.client().send("POST", WIDGETS, &[("authorization", token)], body_of(size)).await.status, 200);
    }
}
