//! Changes to the folder, while serving.

use std::fs;
use std::io::Write;
use std::os::unix::fs::symlink;
use std::time::Duration;

use crate::support::fixtures::*;
use crate::support::*;

#[tokio::test]
async fn a_change_moves_only_the_etags_that_it_concerns() {
    let folder = fleet(&[]);
    let server = folder.put("a/own.yaml", &[crd("other.example.com", "Other", "x")]).serve(&[]).await;
    let paths = [
        "a/openapi/v2",
        "a/openapi/v3",
        "a/openapi/v3/apis/example.com/v1",
        "a/openapi/v3/apis/other.example.com/v1",
        "a/apis/other.example.com/v1",
        "a/api",
        "b/openapi/v2",
    ];
    let etags = async || {
        futures_util::future::join_all(
            paths.map(async |path| server.get(&format!("/clusters/root:{path}")).await.header("etag").to_owned()),
        )
        .await
    };
    let before = etags().await;
    folder.put(
        "provider/widgets.yaml",
        &[
            schema("v2.widgets.example.com", "example.com", "Widget", "shade"),
            export("widgets", &["v2.widgets.example.com"]),
        ],
    );
    server.until("root:a", "shade", true).await;
    let moved: Vec<bool> = before.iter().zip(etags().await).map(|(before, after)| *before != after).collect();
    assert_eq!(moved, [true, true, true, false, false, false, false]);
}

#[tokio::test]
async fn workspaces_and_versions_come_and_go() {
    let folder = fleet(&[]);
    let server = folder.serve(&[]).await;
    folder.put("new/deep/er/crd.yaml", &[crd("example.com", "New", "newField")]);
    server.until("root:new:deep:er", "newField", true).await;
    fs::rename(folder.path("new"), folder.path("moved")).unwrap();
    server.until("root:moved:deep:er", "newField", true).await;
    server.get("/clusters/root:new/api").await.assert_status(403, &[]);
    folder
        .put("moved/deep/er/crd.yaml", &[with(crd("example.com", "New", "newField"), "spec|versions|0|served", false)]);
    server.until("root:moved:deep:er", "newField", false).await;
    assert!(!server.get("/clusters/root:moved:deep:er/openapi/v3").await.text().contains("example.com"));
}

#[tokio::test]
async fn the_last_good_version_of_a_broken_object_stays_until_it_is_removed() {
    let folder = Folder::new();
    let server = folder
        .put("x.yaml", &[crd("example.com", "One", "oneField"), crd("example.com", "Two", "twoField")])
        .serve(&[])
        .await;
    folder.put(
        "x.yaml",
        &[with(crd("example.com", "One", "badField"), "spec|scope", "Galaxy"), crd("example.com", "Two", "twoNewer")],
    );
    server.until("root", "twoNewer", true).await;
    server
        .until_logged("x.yaml:2: CustomResourceDefinition \"ones.example.com\": spec.scope: unknown variant `Galaxy`")
        .await;
    folder.write("x.yaml", "{{{");
    server.until_logged("invalid YAML").await;
    let text = server.v2("root").await.to_string();
    assert!(text.contains("oneField") && text.contains("twoNewer"));
    folder.write("x.yaml", "# nothing\n");
    server.until("root", "oneField", false).await;
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn a_file_is_not_read_while_it_is_half_written() {
    let folder = Folder::new();
    let [first, second] = ["One", "Two"].map(|kind| crd("example.com", kind, &format!("field{kind}")));
    let server = folder.put("x.yaml", &[first.clone(), second]).serve(&[]).await;
    let mut file = fs::File::create(folder.path("x.yaml")).unwrap();
    write!(file, "{first}\n---\n").unwrap();
    folder.put("other.yaml", &[crd("example.com", "Other", "otherField")]);
    server.until("root", "otherField", true).await;
    assert!(server.v2("root").await.to_string().contains("fieldTwo"));
    write!(file, "{}", crd("example.com", "Two", "finished")).unwrap();
    drop(file);
    server.until("root", "finished", true).await;
}

/// Writes one generation as the kubelet does.
fn swap_config_map(folder: &Folder, generation: usize, files: usize) {
    for file in 0..files {
        folder.put(
            &format!("..{generation}/{file}.yaml"),
            &[crd("example.com", &format!("Kind{file}"), &format!("generation{generation}x"))],
        );
    }
    symlink(format!("..{generation}"), folder.path("..data_tmp")).unwrap();
    fs::rename(folder.path("..data_tmp"), folder.path("..data")).unwrap();
    for file in 0..files {
        let _ = symlink(format!("..data/{file}.yaml"), folder.path(&format!("{file}.yaml")));
    }
    let _ = fs::remove_dir_all(folder.path(&format!("..{}", generation.wrapping_sub(1))));
}

#[tokio::test]
async fn a_folder_rewritten_at_random_never_yields_an_invalid_or_mixed_document() {
    const FILES: usize = 6;
    let folder = Folder::new();
    swap_config_map(&folder, 0, FILES);
    let server =
        folder.put("pair.yaml", &[crd("pair.com", "A", "pair0x"), crd("pair.com", "B", "pair0x")]).serve(&[]).await;
    let writer = tokio::task::spawn_blocking(move || {
        let mut random = fastrand::Rng::with_seed(3);
        for generation in 1..=60 {
            swap_config_map(&folder, generation, FILES);
            let field = format!("pair{generation}x");
            match random.u8(..3) {
                0 if generation < 60 => drop(folder.write("pair.yaml", "{ broken")),
                _ => drop(folder.put("pair.yaml", &[crd("pair.com", "A", &field), crd("pair.com", "B", &field)])),
            }
            std::thread::sleep(Duration::from_millis(random.u64(..50)));
        }
        folder
    });
    while !writer.is_finished() {
        let document = server.v2("root").await;
        assert_consistent(&document);
        let text = document["definitions"].to_string();
        for (prefix, copies) in [("\"generation", FILES), ("\"pair", 2)] {
            let numbers = text.split(prefix).skip(1).filter_map(|rest| rest.split_once("x\"")?.0.parse::<usize>().ok());
            let numbers: Vec<usize> = numbers.collect();
            assert_eq!(numbers, vec![numbers[0]; copies], "{prefix}");
        }
    }
    let _folder = writer.await.unwrap();
    server.until("root", "generation60x", true).await;
    server.until("root", "pair60x", true).await;
}

#[tokio::test]
async fn links_are_followed_when_their_targets_change_and_when_the_root_is_swapped() {
    let folder = Folder::new();
    folder
        .put("outside.yaml", &[crd("example.com", "Linked", "firstField")])
        .put("two/x.yaml", &[crd("example.com", "Two", "swapped")]);
    fs::create_dir(folder.path("one")).unwrap();
    for (target, link) in [("../outside.yaml", "one/link.yaml"), (".", "one/circle"), ("one", "current")] {
        symlink(target, folder.path(link)).unwrap();
    }
    let server = Specgate::start(&["--manifests", &folder.path("current")]).await;
    server.until("root", "firstField", true).await;
    folder.put("outside.yaml", &[crd("example.com", "Linked", "secondField")]);
    server.until("root", "secondField", true).await;
    symlink("two", folder.path("next")).unwrap();
    fs::rename(folder.path("next"), folder.path("current")).unwrap();
    server.until("root", "swapped", true).await;
    server.until("root", "secondField", false).await;
}
