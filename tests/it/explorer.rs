//! What the explorer is made of, served and exported. `tests/real` has it in a browser.

use crate::support::fixtures::*;
use crate::support::*;

#[tokio::test]
async fn a_browser_is_shown_where_to_go_within_the_prefix() {
    let server = Specgate::start(&["--path-prefix=/k8s"]).await;
    let landing = server.client().get("/k8s", &[("accept", "text/html,*/*")]).await.text();
    assert!(landing.contains(r#"href="/k8s/clusters/root/openapi/ui""#), "{landing}");
    let page = server.get("/k8s/clusters/root/openapi/ui").await;
    assert!(page.header("content-security-policy").contains("default-src 'none'") && page.text().contains("ui.js"));
}

#[tokio::test]
async fn a_script_is_sent_once() {
    let server = Specgate::start(&[]).await;
    let script = server.get("/openapi/ui/app.js").await;
    assert!(script.header("content-type").starts_with("text/javascript"));
    let again = server.client().get("/openapi/ui/app.js", &[("if-none-match", script.header("etag"))]).await;
    assert_eq!(again.status, 304);
}

#[tokio::test]
async fn a_site_has_the_served_pages_of_the_workspaces_own_kinds() {
    let (folder, out) = (fleet(&[]), Folder::new());
    let site = ["export", ".", "--document=site", "--title=Widgets", "--out", &out.path("")];
    let empty = folder.run(&site, "");
    assert!(empty.status == 1 && empty.errors.contains("no custom API"), "{empty:?}");
    assert_eq!(folder.run(&[&site[..], &["--workspace=root:a"]].concat(), "").status, 0);

    let read = |file: &str| std::fs::read_to_string(out.path(file)).unwrap();
    let index: Value = serde_json::from_str(&read("ui/kinds.json")).unwrap();
    assert!(index["kinds"].as_array().unwrap().iter().all(|kind| kind["isOwn"] == true));
    assert!(read("index.html").contains("<title>Widgets</title>"));
    let server = folder.serve(&[]).await;
    for file in ["ui/kinds/example.com/widget_v1.json", "ui/app.js", "ui.css"] {
        assert_eq!(read(file), server.get(&format!("/clusters/root:a/openapi/{file}")).await.text());
    }
}

#[tokio::test]
async fn a_page_has_exact_bounds_which_openapi_rounds_as_a_server_does() {
    let integers = |minimum: Value, maximum: Value| json!({"type": "integer", "minimum": minimum, "maximum": maximum});
    let written = integers(json!(-9_007_199_254_740_993_i64), json!(i64::MAX));
    let from_a_server = integers(json!(-9.223_372_036_854_776e18), json!(9_223_372_036_854_776_000_u64));
    let schema =
        json!({"type": "object", "properties": {"a": written, "b": {"type": "array", "items": from_a_server}}});
    let server = Folder::new().put("x.yaml", &[crd_of("example.com", "Widget", schema)]).serve(&[]).await;
    let page = server.get("/openapi/ui/kinds/example.com/widget_v1.json").await.json();
    let fields = &page["definitions"]["com.example.v1.Widget"]["properties"];
    assert_eq!((&fields["a"], &fields["b"]["items"]), (&written, &integers(json!(i64::MIN), json!(i64::MAX))));
    let published = server.get("/openapi/v3/apis/example.com/v1").await.text();
    assert!(published.contains(r#""maximum":9223372036854776000,"minimum":-9007199254740992,"#), "{published}");
}
