//! Who is let in, and as whom requests travel on.

use crate::support::fixtures::*;
use crate::support::*;

const ROUTES: [&str; 19] = [
    "",
    "/version",
    "/api",
    "/api/v1",
    "/apis",
    "/apis/hidden.example.com",
    "/apis/hidden.example.com/v1",
    "/apis/hidden.example.com/v1/plans",
    "/apis/example.com/v1/widgets?watch=1",
    "/openapi/v2",
    "/openapi/v3",
    "/openapi/v3/apis/hidden.example.com/v1?hash=OLD",
    "/openapi/bundle",
    "/openapi/bundle?kind=Nope",
    "/openapi/jsonschema/hidden.example.com/plan_v1.json",
    "/openapi/ui",
    "/openapi/ui/kinds.json",
    "/openapi/ui/kinds/hidden.example.com/plan_v1.json",
    "/clusters/root:a/api",
];

/// Lets the token `a` into `root:a`, and the user `alice` anywhere.
fn judge(seen: &Seen) -> Option<Reply> {
    let status =
        |code: u16| reply(code, json!({"kind": "Status", "code": code, "message": "the upstream's own words"}));
    match seen.header("authorization").as_str() {
        _ if seen.header("x-remote-user") == "alice" => reply(200, "{}"),
        "Bearer a" if seen.path.starts_with("/clusters/root:a/") && seen.header("impersonate-user").is_empty() => {
            reply(200, "{}")
        }
        "Bearer a" | "" => status(403),
        "Bearer flaky" => status(500),
        _ => status(401),
    }
}

#[tokio::test]
async fn tenant_a_learns_nothing_of_tenant_b_on_any_route() {
    let upstream = Upstream::start(judge).await;
    let folder = fleet(&[]);
    let tokens = folder.put("b/binding.yaml", &[binding("widgets", "widgets")]).write("tokens.csv", "a,root:a\n");
    for policy in [["--token-file", &tokens], ["--auth", "delegate"]] {
        let server = folder.serve(&[&policy[..], &["--upstream", &upstream.url]].concat()).await;
        let own = server.client().get("/clusters/root:a/openapi/v3", &[("authorization", "Bearer a")]).await.json();
        for entry in own["paths"].as_object().unwrap().values().take(1) {
            let answer = server
                .client()
                .get(
                    &format!("/clusters/root:a{}", entry["serverRelativeURL"].as_str().unwrap()),
                    &[("authorization", "Bearer a")],
                )
                .await;
            assert_eq!(answer.header("cache-control"), "private, immutable");
        }
        for (route, method) in
            ROUTES.into_iter().flat_map(|route| ["GET", "HEAD", "POST"].map(|method| (route, method)))
        {
            for (token, code) in [("Bearer a", 403), ("Bearer wrong", 401)] {
                let ask = async |workspace: &str| {
                    let headers = [("authorization", token), ("if-none-match", "*")];
                    let mut answer =
                        server.client().send(method, &format!("/clusters/{workspace}{route}"), &headers, "").await;
                    let kept = ["etag", "location", "content-length"].map(|name| answer.headers.remove(name));
                    (answer.status, kept, answer.text().replace(workspace, "WORKSPACE"))
                };
                let existing = ask("root:b").await;
                let missing = ask("root:c").await;
                assert_eq!(existing, missing, "{policy:?} {method} {route}");
                assert!(
                    existing.0 == code || route == "/openapi/ui" || route.starts_with("/clusters"),
                    "{method} {route}: {existing:?}"
                );
            }
        }
        server.get("/clusters/root:a/api").await.assert_status(401, &[]);
    }
}

#[tokio::test]
async fn decisions_are_cached_by_workspace_and_whole_identity_and_fail_closed() {
    let upstream = Upstream::start(judge).await;
    let server = fleet(&[]).serve(&["--auth", "delegate", "--upstream", &upstream.url]).await;
    let ask = async |headers: &[(&str, &str)]| server.client().get("/clusters/root:a/apis", headers).await;
    let token = ("authorization", "Bearer a");
    assert_eq!([ask(&[token]).await.status, ask(&[token]).await.status], [200, 200]);
    assert_eq!(upstream.seen().iter().map(|seen| &seen.path).collect::<Vec<_>>(), ["/clusters/root:a/api"]);
    ask(&[token, ("impersonate-user", "bob")]).await.assert_status(403, &["the upstream's own words"]);
    ask(&[("authorization", "Bearer flaky")]).await.assert_status(503, &["cannot check your access"]);
    server.client().get(WIDGETS, &[token]).await.assert_status(503, &["widgets-slice"]);
}

#[tokio::test]
async fn a_changed_token_file_takes_effect_and_guards_proxied_requests() {
    let upstream = Upstream::ok().await;
    let folder = fleet(&[&upstream.url]);
    let server = folder.serve(&["--token-file", &folder.write("tokens.csv", "old,root:*\n")]).await;
    let status = async |header| server.client().get(WIDGETS, &[header]).await.status;
    assert_eq!(status(("sec-websocket-protocol", "v5, base64url.bearer.authorization.k8s.io.b2xk")).await, 200);
    folder.write("tokens.csv", "new,root:a\n");
    eventually("the old token is revoked", async || status(("authorization", "Bearer old")).await == 401).await;
    assert_eq!(status(("authorization", "bearer new")).await, 200);
}

#[tokio::test]
async fn only_verified_users_travel_over_the_proxy_certificate_and_never_as_system_masters() {
    let [servers, users, proxies] = ["servers", "users", "proxies"].map(Authority::new);
    let upstream =
        Upstream::start_tls(&servers, |seen| reply(if seen.path.ends_with("refused") { 401 } else { 200 }, "{}")).await;
    let folder = fleet(&[&upstream.url]);
    let [cert, key] = servers.issue("specgate", "x").write(&folder, "tls");
    let [proxy_cert, proxy_key] = servers.issue("proxy", "x").write(&folder, "proxy");
    let [servers_ca, users_ca, proxies_ca] =
        [(&servers, "s.crt"), (&users, "u.crt"), (&proxies, "p.crt")].map(|(ca, name)| ca.write(&folder, name));
    let flags = [
        "--tls-cert",
        &cert,
        "--tls-key",
        &key,
        "--upstream-ca",
        &servers_ca,
        "--client-ca",
        &users_ca,
        "--requestheader-client-ca",
        &proxies_ca,
    ];
    let server = folder
        .serve(&[&flags[..], &["--proxy-client-cert", &proxy_cert, "--proxy-client-key", &proxy_key]].concat())
        .await;
    let claims = [
        ("x-remote-user", "carol"),
        ("x-remote-group", "system:masters"),
        ("x-remote-group", "dev"),
        ("x-remote-extra-scopes%2fa", "cluster:x"),
    ];
    for (identity, headers, expected) in [
        (Some(users.issue("alice", "team")), &claims[..], (true, "alice", "team", "")),
        (None, &claims, (false, "", "", "")),
        (Some(users.issue("root", "system:masters")), &[], (true, "root", "", "")),
        (Some(users.issue("root", " system:masters")), &[], (true, "root", "", "")),
        (Some(proxies.issue("front", "x")), &claims, (true, "carol", "dev", "cluster:x")),
        (Some(proxies.issue("front", "x")), &claims[1..], (false, "", "", "")),
        (Some(Authority::new("users").issue("mallory", "team")), &claims, (false, "", "", "")),
    ] {
        assert_eq!(server.client().tls(&servers, identity.as_ref()).http2().get(WIDGETS, headers).await.status, 200);
        let seen = upstream.last();
        let [user, group, extra] =
            ["user", "group", "extra-scopes%2fa"].map(|name| seen.header(&format!("x-remote-{name}")));
        assert_eq!((seen.has_client_certificate, &*user, &*group, &*extra), expected);
    }
    let refused = format!("{WIDGETS}/refused");
    for (identity, warnings) in [(None, 0), (Some(users.issue("alice", "team")), 1), (Some(users.issue("bob", "b")), 1)]
    {
        assert_eq!(server.client().tls(&servers, identity.as_ref()).get(&refused, &[]).await.status, 401);
        assert_eq!(server.log().matches("--requestheader-allowed-names").count(), warnings);
    }
    let without = folder.serve(&flags).await;
    without
        .client()
        .tls(&servers, Some(&users.issue("alice", "team")))
        .get(WIDGETS, &[])
        .await
        .assert_status(403, &["--proxy-client-cert"]);
}
