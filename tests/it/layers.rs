//! Resolving, locking, fetching and caching, against loopback servers.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use insta::assert_snapshot;
use serde_json::json;

use crate::support::mirror::{archive, conda_mirror, sha256};
use crate::support::server::Server;
use crate::support::{Project, Transcript, layer, standin};

fn mirrored(server: &Server, matrix: &str) -> Project {
    Project::new(matrix).env("KNOWNGOOD_CONDA_CHANNEL", conda_mirror(server, &["7.6.5"]))
}

/// Returns a project with one cell, whose CUDA is downloaded from `url`.
fn with_url(url: &str, checksum: &str) -> Project {
    let driver = layer("d", &standin::Stack::current().driver);
    Project::new(&format!(
        "include: [{{ driver: {driver}, cuda: {{ name: c, url: '{url}', sha256: '{checksum}' }} }}]\nworkloads: []"
    ))
}

#[test]
fn resolves_through_mirror_once() {
    let server = Server::start();
    let project = mirrored(
        &server,
        "include: [{ cudnn: 7.6, driver: [auto, 396, 565] }, { cuda: [10.1, 10.2], cudnn: 7.4 }]",
    );
    let output = project.run(&[]).exits(1);
    assert_eq!(
        fs::read_dir(project.path("cache/layers")).unwrap().count(),
        4
    );
    let newest = output.cell("driver=auto").is("loads");
    assert_eq!(
        ["cuda", "cudnn", "driver"].map(|axis| newest.text(&format!("resolved/{axis}"))),
        ["10.2.89", "7.6.5", "580.65.06"]
    );
    assert_eq!(newest.status("pool-backward"), "skipped");
    assert_snapshot!(output.cell("driver=396").is("driver-too-old").explanation(), @"
    Driver 396.26 supports CUDA up to 9.2, and CUDA 10.2 refused it.
    fix: Install driver 440.33 or newer, or use CUDA 9.2.
    note: It failed again when run alone, after a healthy canary.
    ");
    output.cell("driver=565").is("untested");
    assert_snapshot!(output.cell("cuda=10.1").is("unavailable").explanation(), @"There is no package of CUDA 10.1.");
    assert_snapshot!(output.cell("cuda=10.2").is("unavailable").explanation(), @"There is no package of cuDNN 7.4 for CUDA 10.2.");

    let lock = project.read("matrix.lock");
    assert!(lock.contains("linux-64/cudnn-7.6.5-0.tar.bz2"));
    assert!(!lock.contains("127.0.0.1"));
    assert!(!lock.contains("private-mirror"));
    server.take_requests();
    project
        .run(&["--locked"])
        .exits(1)
        .cell("driver=auto")
        .is("loads");
    assert_eq!(server.take_requests(), Vec::<String>::new());
    assert_eq!(project.read("matrix.lock"), lock);
}

#[test]
fn lock_holds_until_updated() {
    let server = Server::start();
    let project = Project::new("axes: { cudnn: 7 }\nworkloads: []")
        .env("KNOWNGOOD_CONDA_CHANNEL", conda_mirror(&server, &["7.6.0"]));
    assert_snapshot!(project.run(&["--locked"]).refusal(), @"error: matrix.lock has no entry for `cudnn 7`, and --locked forbids adding one. Run `knowngood fetch` and commit the file.");
    assert_snapshot!(project.run(&["--offline"]).exits(3).only_cell().is("error").explanation(), @"--offline forbids fetching `cudnn 7`, which is not in the lock. Run `knowngood fetch` with a network first.");
    assert_eq!(server.take_requests(), Vec::<String>::new());
    project.knowngood(&["fetch", "--runtime", "local"]).exits(0);

    conda_mirror(&server, &["7.6.0", "7.6.5"]);
    assert_eq!(
        project
            .run(&["--offline"])
            .exits(0)
            .only_cell()
            .text("loaded/cudnn/version"),
        "7.6.0"
    );
    project
        .knowngood(&["fetch", "--runtime", "local", "--update"])
        .exits(0);
    assert_eq!(
        project
            .run(&["--offline"])
            .exits(0)
            .only_cell()
            .text("loaded/cudnn/version"),
        "7.6.5"
    );
}

#[test]
fn failing_mirror_locks_nothing() {
    let server = Server::start();
    let project = Project::new("axes: { cuda: 10.2 }").env(
        "KNOWNGOOD_CONDA_CHANNEL",
        format!("http://me:hunter2@{}/t/token9/empty", server.host),
    );
    let output = project.run(&[]).exits(3);
    output.only_cell().is("error");
    assert!(!server.take_requests().is_empty());
    let everything = [output.stdout, output.stderr, project.published_text()].concat();
    assert!(!everything.contains("hunter2"));
    assert!(!everything.contains("token9"));
    assert!(!project.path("matrix.lock").exists());
}

#[test]
fn bad_lock_is_refused_and_kept() {
    let project = Project::new("axes: { cuda: 10.2 }");
    let escaping = "format: 1\nlayers: { a: { packages: [{ source: conda, name: a, version: '1', file: a, sha256: ../../x }] } }";
    let mut transcript = Transcript::default();
    for lock in ["format: 2", "format: 1\n<<<<<<< HEAD", escaping] {
        project.write("matrix.lock", lock);
        transcript.add(lock, project.run(&[]).refusal());
        assert_eq!(project.read("matrix.lock"), lock);
    }
    assert_snapshot!(transcript);
}

#[test]
fn failed_download_caches_nothing() {
    let server = Server::start();
    let bytes = archive(&standin::Stack::current().cuda);
    let url = server.serve("/cuda.tar.bz2", bytes.clone());
    let page = server.serve("/login", "<html>");
    let mut transcript = Transcript::default();
    for (url, checksum, cuts) in [
        (format!("{url}.absent"), sha256(&bytes), 0),
        (url.clone(), sha256(b"other"), 0),
        (url.clone(), sha256(&bytes), 3),
        (page, sha256(b"<html>"), 0),
    ] {
        server.cut_next(cuts);
        let project = with_url(&url, &checksum);
        let cell = project.run(&[]).exits(3).only_cell().is("error");
        transcript.add(
            format!("{}, cut {cuts} times", url.rsplit('/').next().unwrap()),
            cell.explanation(),
        );
        assert!(!project.path("cache/layers").join(checksum).exists());
        assert_eq!(
            fs::read_dir(project.path("cache/staging")).unwrap().count(),
            0
        );
    }
    assert_snapshot!(transcript);

    server.cut_next(2);
    with_url(&url, &sha256(&bytes))
        .run(&[])
        .exits(0)
        .only_cell()
        .is("loads");
    server.cut_next(3);
    assert_snapshot!(with_url(&url, &sha256(&bytes)).run(&["--retries", "1"]).exits(0).messages(), @"Trying again in 2 s. Cannot download cuda.tar.bz2: error decoding response body: request or response body error: error reading a body from connection: end of file before message length reached");
}

#[test]
fn mirror_is_retried() {
    let server = Server::start();
    let project = Project::new("axes: { cuda: 10.2 }").env(
        "KNOWNGOOD_CONDA_CHANNEL",
        format!("http://{}/private-mirror", server.host),
    );
    let mut run = project.run_command(&["--retries", "3"]).spawn().unwrap();
    let mut messages = std::io::BufRead::lines(std::io::BufReader::new(run.stderr.take().unwrap()));
    assert!(messages.any(|line| line.unwrap().starts_with("Trying again")));
    conda_mirror(&server, &[]);
    project.wait(run).exits(0).only_cell().is("loads");
}

#[test]
fn proxy_is_used() {
    let proxy = Server::start();
    let origin = Server::start();
    let bytes = archive(&standin::Stack::current().cuda);
    let url = format!("http://{}/cuda.tar.bz2", origin.host);
    proxy.serve(&url, bytes.clone());
    let project =
        with_url(&url, &sha256(&bytes)).env("HTTP_PROXY", format!("http://{}", proxy.host));
    project
        .env("no_proxy", "")
        .env("NO_PROXY", "")
        .run(&[])
        .exits(0);
    assert_eq!(proxy.take_requests().len(), 1);
    assert_eq!(origin.take_requests().len(), 0);
}

#[test]
fn shared_cache_downloads_once() {
    let server = Server::start();
    let bytes = archive(&standin::Stack::current().cuda);
    let project = with_url(
        &server.serve("/cuda.tar.bz2", bytes.clone()),
        &sha256(&bytes),
    );
    let start = |out| {
        project
            .command(&["run", "--runtime", "local", "--out", out])
            .spawn()
            .unwrap()
    };
    for run in ["a", "b", "c"].map(start) {
        assert_eq!(project.wait(run).exits(0).totals(), "1 cell: 1 loads.");
    }
    assert_eq!(server.take_requests().len(), 1);
}

#[test]
fn damaged_layer_is_fetched_again() {
    let server = Server::start();
    let bytes = archive(&standin::Stack::current().cuda);
    let project = with_url(
        &server.serve("/cuda.tar.bz2", bytes.clone()),
        &sha256(&bytes),
    );
    let file = project.path(&format!(
        "cache/layers/{}/files/lib/libcudart.so.13.0.96",
        sha256(&bytes)
    ));
    let damage = |keep_time: bool| {
        let time = fs::metadata(&file).unwrap().modified().unwrap();
        let mut content = fs::read(&file).unwrap();
        content[1] ^= 1;
        fs::set_permissions(&file, fs::Permissions::from_mode(0o644)).unwrap();
        fs::write(&file, content).unwrap();
        if keep_time {
            fs::File::open(&file).unwrap().set_modified(time).unwrap();
        }
    };
    project.run(&[]).exits(0);
    damage(false);
    project.run(&[]).exits(0).only_cell().is("loads");
    assert_eq!(server.take_requests().len(), 2);

    damage(true);
    assert_snapshot!(project.knowngood(&["cache", "verify"]).exits(0), @"
    exit code: 0
    --- stdout
    Removed cuda.tar.bz2, whose lib/libcudart.so.13.0.96 was damaged. The next run fetches it again.
    1 layer verified.
    ");
    assert_snapshot!(project.knowngood(&["cache", "prune"]).exits(0), @"
    exit code: 0
    --- stdout
    Removed 0 layers (0 B).
    ");
    assert_snapshot!(project.knowngood(&["cache", "prune", "--all"]).exits(0), @"
    exit code: 0
    --- stdout
    Removed 1 layer ([SIZE]).
    ");
    assert_eq!(
        project
            .knowngood(&["cache", "list", "--format", "json"])
            .exits(0)
            .json()["layers"],
        json!([])
    );
}

#[test]
fn custom_path_must_hold_its_library() {
    let stack = standin::Stack::current();
    let project = |cudnn: &str| {
        Project::new(&format!(
            "include: [{{ driver: {}, cuda: none, cudnn: {{ name: mine, path: '{cudnn}' }} }}]",
            layer("d", &stack.driver)
        ))
    };
    assert_snapshot!(project("absent").run(&[]).refusal(), @"error: matrix.yaml: the `path` of `mine`, absent, does not exist; paths are relative to the matrix file.");
    let cell = project(stack.cuda.to_str().unwrap())
        .run(&[])
        .exits(3)
        .only_cell()
        .is("error");
    assert_snapshot!(cell.explanation(), @"The `cudnn` layer cuda-13.0.96 does not hold cuDNN; point it at that library's folder.");
    let packed = project("cudnn.any");
    packed.write("cudnn.any", archive(&stack.cudnn));
    assert_eq!(
        packed.run(&[]).exits(0).only_cell().text("resolved/cudnn"),
        "mine"
    );
}

#[test]
fn custom_folder_gives_only_cuda_libraries() {
    let stack = standin::Stack::current();
    let project = Project::new(&format!(
        "include: [{{ driver: {}, cuda: {{ name: mine, path: system }} }}]",
        layer("d", &stack.driver)
    ));
    project.write(
        "system/libcudart.so.13",
        fs::read(stack.cuda.join("libcudart.so.13")).unwrap(),
    );
    project.write("system/libc.so.6", "another system's");
    project.run(&[]).exits(0).only_cell().is("loads");
    std::os::unix::fs::symlink("gone", project.path("system/libnvrtc.so.13")).unwrap();
    assert_snapshot!(project.run(&[]).exits(3).only_cell().text("later_attempt/summary"), @"Cannot read system: libnvrtc.so.13 is a link to nothing; restore its target or remove it");
    assert_snapshot!(project.page("reports/index.html").section("grid"), @"
    Grid
    Choose a square to see its evidence. An empty one is not in the matrix.
    Without a framework
    CUDA | driver 580.65.06 |
    mine | ◐ loads load-only · every workload skipped · from an earlier run · last try: error |
    ");
    for name in ["libnvrtc.so.13", "libcudart.so.13"] {
        fs::remove_file(project.path(&format!("system/{name}"))).unwrap();
    }
    project.run(&[]).exits(3).only_cell().is("error");
}
