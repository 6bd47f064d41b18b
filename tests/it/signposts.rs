//! The paths that people try first, and pages of other origins.

use crate::support::fixtures::*;
use crate::support::*;

fn paths(answer: &Answer) -> Vec<String> {
    serde_json::from_value(answer.json()["paths"].take()).unwrap()
}

#[tokio::test]
async fn every_path_that_a_listing_names_is_there() {
    let server = Specgate::start(&[]).await;
    for path in paths(&server.get("/").await) {
        assert_eq!(server.get(&path).await.status, 200, "{path}");
    }
    let workspaces = paths(&server.get("/clusters").await);
    assert!(workspaces.contains(&"/clusters/root:acme".into()) && workspaces == paths(&server.get("/clusters/").await));
    for listing in ["", "/openapi", "/openapi/", "/openapi/jsonschema/"] {
        for path in paths(&server.get(&format!("/clusters/root:acme{listing}")).await) {
            assert_eq!(server.get(&format!("/clusters/root:acme{path}")).await.status, 200, "{path}");
        }
    }
    server.get("/openapi/jsonschema/core").await.assert_status(404, &["<kind>_<version>.json", "lists them"]);
    for mistyped in ["root:acmee", "acme", "rot:amce"] {
        server.get(&format!("/clusters/{mistyped}/api")).await.assert_status(403, &["nearest", "root:acme"]);
    }
}

#[tokio::test]
async fn many_workspaces_are_listed_in_pages() {
    let folder = Folder::new();
    let workspace = |number| object("tenancy.kcp.io/v1alpha1", "Workspace", &format!("w{number}"), json!({"spec": {}}));
    let server = folder.put("x.yaml", &Vec::from_iter((0..600).map(workspace))).serve(&[]).await;
    let first = server.get("/clusters").await;
    let second = server.get(&format!("/clusters?continue={}", first.json()["continue"].as_str().unwrap())).await;
    assert_eq!((paths(&first).len(), paths(&second).len(), second.json().get("continue")), (500, 101, None));
}

#[tokio::test]
async fn with_authentication_no_workspace_is_named() {
    let folder = fleet(&[]);
    let server = folder.serve(&["--token-file", &folder.write(".tokens", "all,*\n")]).await;
    for (path, code) in [("/clusters", 404), ("/clusters/root:providr", 403), ("/clusters/root:providr/api", 403)] {
        let answer = server.get_as("all", path).await;
        assert!(answer.status == code && !answer.text().contains("root:provider"), "{path}: {}", answer.text());
    }
    for path in
        ["/clusters/root:a", "/clusters/root:a/openapi", "/clusters/root:a/openapi/", "/clusters/root:nope/openapi"]
    {
        assert_eq!(server.get(path).await.status, 401, "{path}");
    }
}

#[tokio::test]
async fn what_an_upstream_can_answer_goes_to_it() {
    let upstream = Upstream::ok().await;
    let server = fleet(&[]).serve(&["--upstream", &upstream.url, "--auth", "none"]).await;
    let tried = ["/", "/clusters", "/clusters/root:a", "/clusters/root:a/openapi"];
    for path in tried {
        server.get(path).await;
    }
    assert_eq!(upstream.seen().len(), tried.len());
}

#[tokio::test]
async fn an_allowed_origin_may_read_what_specgate_answers_and_nothing_is_added_to_the_rest() {
    const PORTAL: &str = "https://portal.example.com";
    const ALLOWED: &str = "access-control-allow-origin";
    let endpoint = Upstream::ok().await;
    let folder = fleet(&[&endpoint.url]);
    let tokens = folder.write(".tokens", "all,*\n");
    let origins = r"--cors-allowed-origins=^https://a\.example$,//portal\.example\.com(:|$)";
    let server = folder.serve(&["--token-file", &tokens, origins]).await;
    let client = server.client();
    for workspace in ["root:a", "root:nope"] {
        let asked = [("origin", PORTAL), ("access-control-request-method", "GET")];
        let preflight = client.send("OPTIONS", &format!("/clusters/{workspace}/openapi/v2"), &asked, "").await;
        assert_eq!((preflight.status, preflight.header(ALLOWED)), (200, PORTAL));
        assert!(preflight.header("access-control-allow-headers").contains("authorization"));
    }
    let v2 = "/clusters/root:a/openapi/v2";
    for (path, origin, token, expected) in [
        (v2, PORTAL, "Bearer all", (200, PORTAL)),
        (v2, PORTAL, "Bearer wrong", (401, PORTAL)),
        (v2, "https://portal.example.com.example", "Bearer all", (200, "")),
        ("/clusters/Root/openapi/v2", PORTAL, "Bearer all", (400, PORTAL)),
        (WIDGETS, PORTAL, "Bearer all", (200, "")),
    ] {
        let answer = client.get(path, &[("origin", origin), ("authorization", token)]).await;
        assert_eq!((answer.status, answer.header(ALLOWED)), expected, "{path} from {origin}");
        assert_eq!(answer.headers.get_all("vary").iter().any(|vary| vary == "origin"), path != WIDGETS);
    }
    client.send("OPTIONS", WIDGETS, &[("origin", PORTAL), ("authorization", "Bearer all")], "").await;
    assert_eq!(endpoint.seen().len(), 2);
}
