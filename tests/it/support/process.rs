use std::io::{BufRead, BufReader, Seek, Write};
use std::net::SocketAddr;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::sync::Arc;

use serde_json::{Value, json};
use tempfile::{NamedTempFile, TempDir};

use super::{Answer, Client, eventually};

pub fn specgate() -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_specgate"));
    command.env_clear();
    command
}

#[derive(Debug)]
pub struct Done {
    pub status: i32,
    pub out: String,
    pub errors: String,
}

pub struct Folder(Arc<TempDir>);

impl Folder {
    pub fn new() -> Self {
        Self(tempfile::Builder::new().prefix("specgate").tempdir().unwrap().into())
    }

    pub fn path(&self, name: &str) -> String {
        self.0.path().join(name).display().to_string().trim_end_matches('/').to_owned()
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) -> String {
        let file = PathBuf::from(self.path(name));
        std::fs::create_dir_all(file.parent().unwrap()).unwrap();
        std::fs::write(&file, content).unwrap();
        self.path(name)
    }

    /// One YAML document for each object, each on one line after its `---`.
    pub fn put(&self, name: &str, objects: &[Value]) -> &Self {
        self.write(name, objects.iter().map(|object| format!("---\n{object}\n")).collect::<String>());
        self
    }

    pub fn kubeconfig(&self, server: &str, user: Value) -> String {
        let config = json!({
            "apiVersion": "v1",
            "kind": "Config",
            "current-context": "it",
            "clusters": [{"name": "it", "cluster": {"server": server}}],
            "users": [{"name": "it", "user": user}],
            "contexts": [{"name": "it", "context": {"cluster": "it", "user": "it"}}],
        });
        self.write(&format!("{}.kubeconfig", fastrand::u64(..)), config.to_string())
    }

    /// The exit code of `specgate check`, and its report with this folder's path left out.
    pub fn check(&self) -> (i32, String) {
        let output = specgate().args(["check", &self.path("")]).output().unwrap();
        (
            output.status.code().unwrap(),
            String::from_utf8(output.stdout).unwrap().replace(&format!("{}/", self.path("")), ""),
        )
    }

    /// Runs a command in this folder, with `input` on its standard input.
    pub fn run(&self, arguments: &[&str], input: &str) -> Done {
        let mut piped = tempfile::tempfile().unwrap();
        piped.write_all(input.as_bytes()).and_then(|()| piped.rewind()).unwrap();
        let output = specgate().args(arguments).current_dir(self.0.path()).stdin(piped).output().unwrap();
        let [out, errors] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
        Done { status: output.status.code().unwrap(), out, errors }
    }

    pub async fn serve(&self, flags: &[&str]) -> Specgate {
        let mut server = Specgate::start(&[&["--manifests", &self.path("")], flags].concat()).await;
        server.manifests = Some(self.0.clone());
        server
    }
}

pub struct Specgate {
    pub address: SocketAddr,
    pub admin: Client,
    pub child: Child,
    log: NamedTempFile,
    /// Keeps the folder from being deleted under the server.
    manifests: Option<Arc<TempDir>>,
}

impl Specgate {
    pub async fn start(flags: &[&str]) -> Self {
        Self::start_as(&mut specgate(), flags).await
    }

    /// With a limit on open files.
    pub async fn start_with_files(files: usize, flags: &[&str]) -> Self {
        let mut shell = Command::new("/bin/sh");
        shell.env_clear().args([
            "-c",
            &format!("ulimit -n {files} && exec \"$@\""),
            "sh",
            env!("CARGO_BIN_EXE_specgate"),
        ]);
        Self::start_as(&mut shell, flags).await
    }

    async fn start_as(command: &mut Command, flags: &[&str]) -> Self {
        let server = Self::spawn(command.args(["serve", "--listen", "127.0.0.1:0"]).args(flags));
        eventually("the start", async || server.admin.get("/readyz", &[]).await.status == 200).await;
        server
    }

    /// Does not wait for the source.
    pub fn spawn(command: &mut Command) -> Self {
        let log = NamedTempFile::new().unwrap();
        command.args(["--admin-listen", "127.0.0.1:0"]).stdout(Stdio::piped()).stderr(log.reopen().unwrap());
        let mut child = command.spawn().unwrap();
        let mut lines = BufReader::new(child.stdout.take().unwrap()).lines();
        let mut address = || match lines.next() {
            Some(line) => line.unwrap().rsplit("//").next().unwrap().parse().unwrap(),
            None => panic!("it did not start: {}", std::fs::read_to_string(&log).unwrap()),
        };
        Self { address: address(), admin: Client::new(address()), child, log, manifests: None }
    }

    pub fn client(&self) -> Client {
        Client::new(self.address)
    }

    pub async fn get(&self, path: &str) -> Answer {
        self.client().get(path, &[]).await
    }

    pub async fn get_as(&self, token: &str, path: &str) -> Answer {
        self.client().get(path, &[("authorization", &format!("Bearer {token}"))]).await
    }

    pub async fn v2(&self, workspace: &str) -> Value {
        self.get(&format!("/clusters/{workspace}/openapi/v2")).await.json()
    }

    /// Waits until the workspace's v2 has, or lacks, `text`. It asks as the scripted kcp's admin.
    pub async fn until(&self, workspace: &str, text: &str, present: bool) {
        let path = format!("/clusters/{workspace}/openapi/v2");
        eventually(&format!("{text} in {workspace}: {present}"), async || {
            self.get_as("admin", &path).await.text().contains(text) == present
        })
        .await;
    }

    pub fn log(&self) -> String {
        std::fs::read_to_string(&self.log).unwrap()
    }

    pub async fn until_logged(&self, text: &str) {
        eventually(text, async || self.log().contains(text)).await;
    }

    /// The value of one series, named with its labels.
    pub async fn metric(&self, series: &str) -> f64 {
        let metrics = self.admin.get("/metrics", &[]).await.text();
        let value = metrics.lines().find_map(|line| line.strip_prefix(&format!("specgate_{series} ")));
        value.map_or(0.0, |value| value.parse().unwrap())
    }

    pub fn terminate(&self) {
        assert!(
            Command::new("sh").args(["-c", &format!("kill -TERM {}", self.child.id())]).status().unwrap().success()
        );
    }
}

impl Drop for Specgate {
    fn drop(&mut self) {
        let _ = (self.child.kill(), self.child.wait());
        if std::thread::panicking() {
            eprintln!("{}", self.log());
        } else {
            assert!(!self.log().contains("panicked"), "{}", self.log());
        }
    }
}
