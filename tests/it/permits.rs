//! A stranger cannot use up a tenant's share of the upstream, nor a tenant everyone's.

use crate::support::fixtures::*;
use crate::support::*;

const IN_A: &str = "/clusters/root:a/api/v1/configmaps";
const IN_B: &str = "/clusters/root:b/api/v1/configmaps";

/// It lets in only the tokens `good` and `fine`, and hangs on a path that ends in `hang`, whoever asks.
async fn in_front(flags: &[&str]) -> (Upstream, Specgate) {
    let (_senders, watchable) = crate::proxy::watchable();
    let upstream = Upstream::start(move |seen| match seen.header("authorization").as_str() {
        _ if seen.path.ends_with("hang") => None,
        "Bearer good" | "Bearer fine" => watchable(seen),
        // With no length, so that it stays open upstream until it is read.
        _ => Some(streamed()).map(|(sender, mut refusal)| {
            sender.try_send(Ok(http_body::Frame::data("who are you?".into()))).unwrap();
            *refusal.status_mut() = http::StatusCode::UNAUTHORIZED;
            refusal
        }),
    })
    .await;
    let server = fleet(&[]).serve(&[&["--auth=delegate", "--upstream", &upstream.url], flags].concat()).await;
    (upstream, server)
}

fn hung(upstream: &Upstream) -> usize {
    upstream.seen().iter().filter(|seen| seen.path.ends_with("hang")).count()
}

#[tokio::test]
async fn only_a_watch_that_the_upstream_has_accepted_takes_a_permit() {
    let (_upstream, server) = in_front(&["--max-watches-per-workspace=2"]).await;
    let watch = format!("{IN_A}?watch=true");
    let mut stranger = Multiplexed::connect(server.address, 0).await;
    let mut unread = Vec::new();
    for token in [None, Some("bad")].repeat(5) {
        unread.push(stranger.start(&watch, token).await.unwrap());
        let _hung = stranger.start(&format!("{watch}&hang"), token);
    }
    assert!(unread.iter().all(|refusal| refusal.status() == 401));
    let mut tenant = Multiplexed::connect(server.address, 0).await;
    let watches: Vec<_> = (0..4).map(|_| tenant.start(&watch, Some("good"))).collect();
    let watches = futures_util::future::try_join_all(watches).await.unwrap();
    assert_eq!(watches.iter().filter(|watch| watch.status() == 200).count(), 2);
    assert_eq!(server.metric("open_watches").await, 2.0);
}

#[tokio::test]
async fn hung_requests_are_bounded_for_strangers_and_for_a_tenant_and_hold_up_nobody_else() {
    let (upstream, server) = in_front(&["--max-requests-per-workspace=16"]).await;
    let hang = format!("{IN_A}/hang");
    let mut connection = Multiplexed::connect(server.address, 1000).await;
    let _strangers: Vec<_> = (0..40).map(|number| connection.start(&hang, Some(&format!("bad{number}")))).collect();
    eventually("strangers have what they can get", async || hung(&upstream) == 4).await;
    assert_eq!(server.get_as("good", IN_A).await.status, 200);

    let mut tenants: Vec<_> = (0..40).map(|_| connection.start(&hang, Some("good"))).collect();
    eventually("one user has what it can get", async || hung(&upstream) == 16).await;
    assert_eq!(server.get_as("fine", IN_A).await.status, 200);
    assert_eq!(server.get_as("good", IN_B).await.status, 200);
    // The oldest made room for the other user, and the newest never got a permit.
    for refused in [tenants.remove(0), tenants.remove(38)] {
        let refused = refused.await.unwrap();
        assert!(refused.status() == 429 && refused.headers()["retry-after"] == "1", "{refused:?}");
    }
}

#[tokio::test]
async fn strangers_cannot_shut_a_caller_out_of_a_virtual_workspace() {
    const VIRTUAL: &str = "/services/initializingworkspaces/root:kind/clusters/*";
    let upstream = Upstream::start(|seen| match seen.header("authorization").as_str() {
        _ if seen.path.ends_with("hang") => None,
        "Bearer good" if seen.path.starts_with(VIRTUAL) => reply(200, "{}"),
        _ => reply(401, "{}"),
    })
    .await;
    let server = Specgate::start(&["--upstream", &upstream.url, "--max-requests-per-workspace=16"]).await;
    let mut connection = Multiplexed::connect(server.address, 1000).await;
    let hang = format!("{VIRTUAL}/api/v1/hang");
    let _strangers: Vec<_> = (0..40).map(|number| connection.start(&hang, Some(&format!("bad{number}")))).collect();
    eventually("strangers have what they can get", async || hung(&upstream) == 4).await;
    assert_eq!(server.get_as("good", &format!("{VIRTUAL}/api/v1/configmaps")).await.status, 200);
    assert_eq!(hung(&upstream), 4);
}
