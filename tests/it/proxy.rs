//! The proxy is transparent, and honest about failures.

use std::io;
use std::sync::Arc;

use http_body::Frame;
use parking_lot::Mutex;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};

use crate::support::fixtures::*;
use crate::support::*;

type Sender = tokio::sync::mpsc::Sender<io::Result<Frame<bytes::Bytes>>>;
type Senders = Arc<Mutex<Vec<Sender>>>;

/// A script that streams every watch, and the senders of those that have been opened.
pub fn watchable() -> (Senders, impl Fn(&Seen) -> Option<Reply> + Send + Sync) {
    let senders = Senders::default();
    let opened = senders.clone();
    let script = move |seen: &Seen| {
        if !seen.path.contains("watch=true") && !seen.path.contains("stream") {
            return reply(200, "{}");
        }
        let (sender, reply) = streamed();
        opened.lock().push(sender);
        Some(reply)
    };
    (senders, script)
}

pub async fn emit(sender: &Sender, data: &'static str) {
    sender.send(Ok(Frame::data(data.into()))).await.unwrap();
}

/// specgate in front of an upstream that speaks HTTP/2 over TLS, or else HTTP/1.1.
async fn in_front(
    http2: bool,
    script: impl Fn(&Seen) -> Option<Reply> + Send + Sync + 'static,
    flags: &[&str],
) -> (Upstream, Specgate, Folder) {
    let authority = Authority::new("ca");
    let upstream = if http2 { Upstream::start_tls(&authority, script).await } else { Upstream::start(script).await };
    let folder = fleet(&[&format!("{}/vw", upstream.url)]);
    let server = folder.serve(&[&["--upstream-ca", &authority.write(&folder, "ca.crt")], flags].concat()).await;
    (upstream, server, folder)
}

#[tokio::test]
async fn a_request_arrives_as_it_was_sent_less_what_belongs_to_the_hop() {
    for (upstream_http2, downstream_http2) in [(false, false), (false, true), (true, false), (true, true)] {
        let (upstream, server, _folder) = in_front(upstream_http2, |_| reply(201, "made"), &[]).await;
        let mut headers = vec![
            ("authorization", "Bearer t"),
            ("impersonate-group", "a"),
            ("impersonate-group", "b"),
            ("x-remote-user", "admin"),
        ];
        headers.extend([
            ("x-forwarded-for", "192.0.2.1"),
            ("x-forwarded-host", "forged"),
            ("proxy-authorization", "x"),
        ]);
        let client = if downstream_http2 { server.client().http2() } else { server.client() };
        headers.extend(
            (!downstream_http2)
                .then_some([("connection", "x-hop"), ("x-hop", "1"), ("upgrade", "h2c")])
                .into_iter()
                .flatten(),
        );
        let rest = "/a%2Fb:c//?b=2&a=%20+&b=1&";
        let body = vec![7; 3 << 20];
        let answer = client.send("PUT", &format!("{WIDGETS}{rest}"), &headers, body.clone()).await;
        assert_eq!((answer.status, answer.text()), (201, "made".into()));

        let seen = upstream.last();
        assert_eq!(
            (seen.method.as_str(), &seen.path, seen.version == http::Version::HTTP_2),
            ("PUT", &format!("/vw{WIDGETS}{rest}"), upstream_http2)
        );
        assert!(seen.body == body);
        let names = ["authorization", "impersonate-group", "x-forwarded-for", "x-forwarded-host", "x-forwarded-proto"];
        assert_eq!(names.map(|name| seen.header(name)), ["Bearer t", "a|b", "127.0.0.1", "front.test", "http"]);
        assert_eq!(
            ["x-remote-user", "x-hop", "upgrade", "proxy-authorization"].map(|name| seen.header(name)).concat(),
            ""
        );
    }
}

#[tokio::test]
async fn events_arrive_unbuffered_with_no_deadline_and_a_cancellation_reaches_the_upstream() {
    for http2 in [false, true] {
        let (senders, script) = watchable();
        let (_upstream, server, _folder) =
            in_front(http2, script, &["--upstream-timeout", "1s", "--header-timeout", "1s"]).await;
        let mut watch = server.client().watch(WIDGETS).await;
        let sender = senders.lock().remove(0);
        for pause in [0, 1600] {
            tokio::time::sleep(std::time::Duration::from_millis(pause)).await;
            emit(&sender, "{}\n").await;
            assert_eq!(watch.next().await.unwrap().unwrap(), "{}\n");
        }
        assert_eq!(server.metric("open_watches").await, 1.0);
        drop(watch);
        eventually("the upstream's stream closes", async || {
            sender.is_closed() && server.metric("open_watches").await == 0.0
        })
        .await;
    }
}

#[tokio::test]
async fn trailers_pass_in_every_combination_of_protocols() {
    for (upstream_http2, downstream_http2) in [(false, false), (false, true), (true, false), (true, true)] {
        let script = |_: &Seen| {
            let (sender, mut reply) = streamed();
            reply.headers_mut().insert("trailer", "grpc-status".parse().unwrap());
            sender
                .try_send(Ok(Frame::trailers([("grpc-status".parse().unwrap(), 0.into())].into_iter().collect())))
                .unwrap();
            Some(reply)
        };
        let (_upstream, server, _folder) = in_front(upstream_http2, script, &[]).await;
        let client = if downstream_http2 { server.client().http2() } else { server.client() };
        assert_eq!(client.get(WIDGETS, &[("te", "trailers")]).await.trailers.unwrap()["grpc-status"], "0");
    }
}

#[tokio::test]
async fn five_hundred_watches_and_five_stalled_readers_hold_up_no_get() {
    let limit = getrlimit(Resource::Nofile);
    let _ = setrlimit(Resource::Nofile, Rlimit { current: limit.current.map(|current| current.max(4096)), ..limit });
    let (senders, script) = watchable();
    let (_upstream, server, _folder) = in_front(true, script, &[]).await;
    let mut watches = Vec::new();
    for _ in 0..500 {
        watches.push(server.client().watch(WIDGETS).await);
    }
    let senders = senders.lock().clone();
    for sender in &senders[..5] {
        let mut megabytes = 0;
        while tokio::time::timeout(
            std::time::Duration::from_millis(400),
            sender.send(Ok(Frame::data(vec![b' '; 1 << 20].into()))),
        )
        .await
        .is_ok()
        {
            megabytes += 1;
            assert!(megabytes < 64, "a stalled reader is buffered without bound");
        }
    }
    assert_eq!(server.get(WIDGETS).await.status, 200);
    for (sender, watch) in senders.iter().zip(&mut watches).skip(5) {
        emit(sender, "{}\n").await;
        assert_eq!(watch.next().await.unwrap().unwrap(), "{}\n");
    }
}

#[tokio::test]
async fn an_upstream_that_is_down_hangs_or_breaks_off_never_looks_fine() {
    for http2 in [false, true] {
        let (senders, script) = watchable();
        let script = move |seen: &Seen| if seen.path.ends_with("hang") { None } else { script(seen) };
        let (upstream, server, _folder) = in_front(http2, script, &["--upstream-timeout", "700ms"]).await;
        server.get(&format!("{WIDGETS}/hang")).await.assert_status(504, &["did not answer within 700ms"]);
        for (client, breaks) in [(server.client(), true), (server.client().http2(), true), (server.client(), false)] {
            let mut list = client.open("GET", &format!("{WIDGETS}/stream"), &[], "").await.unwrap();
            let sender = senders.lock().remove(0);
            emit(&sender, "{\"items\":[").await;
            list.next().await.unwrap().unwrap();
            if breaks {
                sender.send(Err(io::Error::other("crash"))).await.unwrap();
            }
            assert!(list.collect().await.is_err());
        }
        drop(upstream);
        eventually("the upstream is down", async || server.get(WIDGETS).await.status == 503).await;
        server.get(WIDGETS).await.assert_status(503, &["cannot be reached", "refused"]);
    }
    let untrusted = Upstream::start_tls(&Authority::new("other"), |_| reply(200, "")).await;
    fleet(&[&untrusted.url]).serve(&[]).await.get(WIDGETS).await.assert_status(502, &["TLS", "UnknownIssuer"]);
}

async fn read_head(socket: &mut TcpStream) -> String {
    let mut head = Vec::new();
    while !head.ends_with(b"\r\n\r\n") {
        head.push(socket.read_u8().await.unwrap());
    }
    String::from_utf8(head).unwrap().to_lowercase()
}

#[tokio::test]
async fn a_spdy_upgrade_becomes_a_tunnel_and_only_a_101_does() {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let server = fleet(&[&format!("http://{}", listener.local_addr().unwrap())]).serve(&[]).await;
    let versions = "X-Stream-Protocol-Version: v4\r\nX-Stream-Protocol-Version: v3";
    let request = format!(
        "POST {WIDGETS}/w/exec HTTP/1.1\r\nHost: x\r\nConnection: Upgrade\r\nUpgrade: SPDY/3.1\r\nX-Remote-User: admin\r\n{versions}\r\n\r\nearly"
    );
    for (answer, expected) in [
        ("101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: SPDY/3.1", "101"),
        ("403 No\r\nContent-Length: 5", "403"),
        ("200 OK\r\nContent-Length: 5", "502"),
    ] {
        let mut client = TcpStream::connect(server.address).await.unwrap();
        client.write_all(request.as_bytes()).await.unwrap();
        let (mut upstream, _) = listener.accept().await.unwrap();
        let head = read_head(&mut upstream).await;
        assert!(
            head.contains("upgrade: spdy/3.1") && head.contains(&versions.to_lowercase()) && !head.contains("x-remote"),
            "{head}"
        );
        upstream.write_all(format!("HTTP/1.1 {answer}\r\n\r\nhello").as_bytes()).await.unwrap();
        assert!(read_head(&mut client).await.starts_with(&format!("http/1.1 {expected}")));
        if expected == "101" {
            client.shutdown().await.unwrap();
            let mut up = String::new();
            let mut down = String::new();
            upstream.read_to_string(&mut up).await.unwrap();
            upstream.write_all(b", and bye").await.unwrap();
            drop(upstream);
            client.read_to_string(&mut down).await.unwrap();
            assert_eq!([up, down], ["early", "hello, and bye"]);
        }
    }
}

#[tokio::test]
async fn a_dot_segment_is_refused_and_a_loop_is_cut() {
    let upstream = Upstream::ok().await;
    let folder = fleet(&[]);
    let server = folder.serve(&["--upstream", &upstream.url]).await;
    for path in ["../root:b/api/v1/secrets", "%2e%2E/root:b/api/v1/secrets", "api/v1/x/..%2F..%2Fy"] {
        server.get(&format!("/clusters/root:a/{path}")).await.assert_status(400, &["segment"]);
    }
    assert!(upstream.seen().is_empty());
    folder.put("provider/slice.yaml", &[slice("widgets", &[&format!("http://{}", server.address)])]);
    eventually("the slice changes", async || server.get(WIDGETS).await.status != 503).await;
    server.get(WIDGETS).await.assert_status(508, &["forwarding loop"]);
}
