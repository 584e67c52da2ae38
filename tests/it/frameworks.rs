//! How a framework is found, installed and judged, shown on small wheels and the stand-in libraries.
//! They need conda-forge for Python and uv, and the public index for NumPy.

use crate::support::server::Server;
use crate::support::{Project, layer, standin, wheel};

/// The source of a toy framework. It opens the cuDNN beside it by its path, as a framework with an RPATH does.
const TOY: &str = "import ctypes, os
folder = os.path.dirname(__file__)
cudnn = ctypes.CDLL(os.path.join(folder, 'lib/libcudnn.so.9'))";

/// The toy framework's adapter, which is CuPy's running on NumPy. `$TOY` chooses how it misbehaves.
const ADAPTER: &str = "import ctypes, os, sys, time
import numpy, toy
from harness import Answer, Description, cudnn_version
sys.modules['cupy'] = numpy
import with_cupy
from with_cupy import average_pool, batch_norm, max_pool, train_step
mode, device = os.environ['TOY'], [None]
with_cupy.answer = lambda *arrays: Answer([one * (1.05 if mode == 'wrong' else 1) for one in arrays], device[0])

def train_step(x, weights, dy):
    # The timed size would take NumPy minutes.
    return with_cupy.train_step(x[:4, :8], weights[:16, :8], dy[:4, :16])

def describe():
    return Description('1.0', True, {'cudnn': '9.13.0'}, {'cudnn': cudnn_version(toy.cudnn.cudnnGetVersion())})

def select(gpu):
    if gpu and mode != 'falls-back':
        device[0] = 'a GPU'
    if gpu and mode != 'boasts':
        driver = ctypes.CDLL('libcuda.so.1')
        driver.cuInit(0), driver.cuDevicePrimaryCtxRetain(ctypes.byref(ctypes.c_void_p()), 0), time.sleep(0.3)
    return True

if mode == 'incomplete':
    del batch_norm
";

fn toy_wheel(version: &str) -> Vec<u8> {
    let carried = std::fs::read(standin::cudnn("9.11.0", "13.0").join("libcudnn.so.9")).unwrap();
    wheel(
        "toy",
        version,
        &["numpy"],
        &[
            ("toy/__init__.py", TOY.as_bytes()),
            ("toy/lib/libcudnn.so.9", &carried),
        ],
    )
}

/// Returns a project that runs the toy framework from `source` on a stand-in GPU, with each of `cudnns`.
fn with_toy(source: &str, cudnns: &[&str], rest: &str) -> Project {
    let cudnns: Vec<String> = cudnns
        .iter()
        .map(|release| layer(&format!("v{release}"), &standin::cudnn(release, "13.0")))
        .collect();
    let stack = standin::Stack::current();
    let project = Project::online(
        &format!(
            "frameworks: {{ toy: {{ script: adapter.py, cudnn_rule: no-older-minor, {source} }} }}\n\
             axes: {{ framework: toy 1, cuda: [{}], cudnn: [{}] }}\n{rest}",
            layer("c", &stack.cuda),
            cudnns.join(", ")
        ),
        "local",
    );
    project.write("adapter.py", ADAPTER);
    project.write("dist/toy-1.0-py3-none-any.whl", toy_wheel("1.0"));
    project.with_gpu(stack.driver).env("no_proxy", "127.0.0.1")
}

const TOY_WORKLOADS: &str = "workloads: [toy-pool-backward, toy-batchnorm-backward, toy-conv-step]";

#[test]
#[ignore = "needs the indexes"]
fn works_needs_right_numbers_from_gpu() {
    let modes = format!(
        "vars: {{ mode: [sound, falls-back, boasts, wrong, incomplete] }}\nenv: {{ TOY: '{{mode}}' }}\n{TOY_WORKLOADS}"
    );
    let output = with_toy("wheel: dist/*.whl", &["9.14.0"], &modes)
        .run(&[])
        .exits(1);
    let sound = output.cell("mode=sound").is("works");
    assert_eq!(
        sound.check("toy-conv-step")["timings"][0]["samples_us"]
            .as_array()
            .unwrap()
            .len(),
        25
    );
    assert!(
        sound.check("toy")["imported"]["toy"]
            .as_str()
            .unwrap()
            .ends_with("site-packages/toy/__init__.py")
    );
    let packages = sound.json["packages"].as_array().unwrap();
    for (name, source) in [("toy", "path"), ("numpy", "pypi"), ("python", "conda")] {
        assert!(
            packages.iter().any(|package| package["name"] == name
                && package["source"] == source
                && package["version"] != ""),
            "{name}"
        );
    }
    for mode in ["falls-back", "boasts"] {
        let cell = output.cell(&format!("mode={mode}")).is("cpu-fallback");
        assert!(cell.check("toy-conv-step").get("timings").is_none());
    }
    assert_eq!(
        output
            .cell("mode=wrong")
            .is("wrong-result")
            .status("toy-conv-step"),
        "failed"
    );
    output
        .cell("mode=incomplete")
        .is("error")
        .contains_in_ignored_test("has no batch_norm()");
}

#[test]
#[ignore = "needs the indexes"]
fn cell_cudnn_replaces_bundled_one() {
    let project = with_toy(
        "wheel: dist/*.whl",
        &["9.14.0", "9.12.0", "8.9.7"],
        "env: { TOY: sound }\nworkloads: []",
    );
    let output = project.run(&[]).exits(1);
    let newer = output.cell("cudnn=v9.14.0").is("works");
    assert!(newer.check("toy-conv-step").get("timings").is_none());
    assert!(
        newer.check("toy")["mapped"][0]
            .as_str()
            .unwrap()
            .ends_with("toy/lib/libcudnn.so.9.14.0")
    );
    output
        .cell("cudnn=v9.12.0")
        .is("cudnn-version-mismatch")
        .contains_in_ignored_test("built with cuDNN 9.13.0 and got 9.12.0");
    output
        .cell("cudnn=v8.9.7")
        .is("cudnn-version-mismatch")
        .contains_in_ignored_test("built with cuDNN 9 and got 8.9.7");
}

#[test]
#[ignore = "needs the indexes"]
fn sources_shadowing_wheel_fail() {
    let project = Project::online(
        "vars: { way: [isolated, plain, namespace, by-file] }\npackages: [dist/*.whl]\nworkloads:
  - { name: it, where: { way: isolated }, run: [python, -Ic, 'import pathlib, sys; sys.path.append(pathlib.Path()); import csv, mine, ns.part'] }
  - { name: it, where: { way: plain }, run: [python, -c, import mine] }
  - { name: it, where: { way: namespace }, run: [python, -c, import ns.part] }
  - { name: it, where: { way: by-file }, run: [python, -I, as_pytest_does.py] }",
        "local",
    );
    let files = ["mine/__init__.py", "ns/part/__init__.py"];
    project.write(
        "dist/mine-1.0-py3-none-any.whl",
        wheel("mine", "1.0", &[], &files.map(|name| (name, &b""[..]))),
    );
    for name in files {
        project.write(name, "");
    }
    project.write(
        "as_pytest_does.py",
        "import sys, importlib.util as it\nsys.modules['mine'] = it.module_from_spec(it.spec_from_file_location('mine', 'mine/__init__.py'))",
    );
    let output = project.run(&[]).exits(1);
    for (way, module, file) in [
        ("plain", "mine", files[0]),
        ("by-file", "mine", files[0]),
        ("namespace", "ns.part", files[1]),
    ] {
        let cell = output.cell(&format!("way={way}")).is("library-shadowed");
        assert_eq!(cell.check("it")["imported"][module], format!("./{file}"));
    }
    let installed = output.cell("way=isolated").is("loads");
    assert!(
        installed.check("it")["imported"]["mine"]
            .as_str()
            .unwrap()
            .starts_with("$KNOWNGOOD_CELL/python/")
    );
}

#[test]
#[ignore = "needs the indexes"]
fn no_substitute_builds() {
    let empty_index = Server::start();
    let project = Project::online(
        &format!(
            "frameworks: {{ torch: {{ index: 'http://{}/{{build}}' }} }}
vars: {{ blas: [], dnn: [] }}
packages: ['nvidia-cublas-cu11=={{blas}}.*', 'nvidia-cudnn-cu11=={{dnn}}.*']
include:
  - framework: [torch 2.13+cu126, torch 2.13+cu132, jax 0.7.0+banana, jax 0.4.20, tensorflow 2.4]
  - {{ framework: torch 2.16, cuda: 13.0 }}
  - {{ framework: torch 1.10, cuda: 11.8 }}
  - {{ framework: paddle 2.6.2, cudnn: 8.9.7, dnn: 8.5 }}
  - {{ framework: paddle-tensorrt 2.6.2, cudnn: bundled }}
  - {{ framework: paddle 2.6.2, cudnn: 8.9.7, blas: 11.10 }}",
            empty_index.host
        ),
        "local",
    );
    let plan = project.env("no_proxy", "127.0.0.1").knowngood(&[
        "plan",
        "--resolve",
        "--runtime",
        "local",
        "--format",
        "json",
    ]);
    let cells = plan.exits(0).json()["cells"].as_array().unwrap().clone();
    let [untested @ .., bundled, named] = &cells[..] else {
        panic!("too few cells")
    };
    assert_eq!(untested.len(), 8);
    assert!(
        untested.iter().all(|cell| cell["verdict"] == "untested"),
        "{untested:#?}"
    );
    assert_eq!(bundled["verdict"], "unavailable");
    let files = named["files"].to_string();
    assert!(files.contains("cublas_cu11-11.10"), "{files}");
    assert!(!files.contains("cublas_cu11-11.11"), "{files}");
}

/// Returns a number for a wheel's version that the shared cache cannot have seen.
fn unique_number() -> u64 {
    std::time::UNIX_EPOCH.elapsed().unwrap().as_secs()
}

#[test]
#[ignore = "needs the indexes"]
fn build_comes_from_named_index() {
    let index = Server::start();
    let version = format!("1.0.{}", unique_number());
    let file = format!("toy-{version}-py3-none-any.whl");
    index.serve(
        "/cu130/toy/",
        format!(r#"<a href="/files/{file}">{file}</a>"#),
    );
    index.serve(&format!("/files/{file}"), toy_wheel(&version));
    let source = format!(
        "index: 'http://me:hunter2@{}/{{build}}', builds: [{{ version: 1, cuda: 13.0 }}]",
        index.host
    );
    let project = with_toy(&source, &["9.14.0"], "env: { TOY: sound }\nworkloads: []");
    // Locked first, so that the run has to find the file's URL again.
    project
        .knowngood(&["plan", "--resolve", "--runtime", "local"])
        .exits(0);
    let cell = project.run(&["--locked"]).exits(0).only_cell().is("works");
    assert_eq!(
        cell.text("resolved/framework"),
        format!("toy {version}+cu130")
    );
    let download = index
        .take_requests()
        .into_iter()
        .find(|request| request.contains("knowngood/"));
    assert!(download.unwrap().contains("Basic bWU6aHVudGVyMg=="));
    for file in ["matrix.lock", "reports/results.json"] {
        let text = project.read(file);
        assert!(text.contains(&version), "{file}");
        assert!(!text.contains("hunter2"));
        assert!(!text.contains(&index.host));
    }
}

#[test]
#[ignore = "needs the indexes"]
fn paddle_builds_need_their_index() {
    let index = Server::start();
    let links = ["post116", "post120"].map(|build| {
        let version = format!("2.6.2.{build}");
        let name = "paddlepaddle_gpu";
        let url = index.serve(
            &format!("/{name}-{version}-py3-none-any.whl"),
            wheel(name, &version, &[], &[]),
        );
        format!(r#"<a href="{url}">{}</a>"#, url.rsplit('/').next().unwrap())
    });
    let cell = "axes: { framework: paddle 2.6.2+post116, cuda: 11.8, cudnn: 8.9.7 }";
    let project = Project::online(cell, "local").env("no_proxy", "127.0.0.1");
    let plan = || {
        project
            .knowngood(&[
                "plan",
                "--resolve",
                "--runtime",
                "local",
                "--format",
                "json",
            ])
            .exits(0)
            .json()
    };
    assert_eq!(plan()["cells"][0]["verdict"], "untested");
    let page = index.serve("/stable.html", links.join("\n"));
    project.write(
        "matrix.yaml",
        format!("{cell}\nframeworks: {{ paddle: {{ index: '{page}' }} }}"),
    );
    let planned = plan()["cells"][0].clone();
    assert_eq!(planned["resolved"]["framework"], "paddle 2.6.2+post116");
    assert!(
        planned["files"].to_string().contains("2.6.2.post116"),
        "{planned}"
    );
}

#[test]
#[ignore = "needs conda-forge, for uv"]
fn unreachable_pytorch_index_is_untested() {
    let index = Server::start();
    let refusing_proxy = Server::start();
    let file = "pip-1.0-py3-none-any.whl";
    index.serve("/simple/pip/", format!(r#"<a href="/{file}">{file}</a>"#));
    index.serve(&format!("/{file}"), wheel("pip", "1.0", &[], &[]));
    // Brings uv into the cache, before everything but the loopback index is cut off.
    let project = Project::online("packages: [six]\naxes: { python: 3.12 }", "local");
    project
        .knowngood(&["plan", "--resolve", "--runtime", "local"])
        .exits(0);
    project.write("matrix.yaml", "axes: { framework: torch 2.9+cu130 }");
    let project = project
        .env("UV_DEFAULT_INDEX", format!("http://{}/simple", index.host))
        .env("UV_HTTP_RETRIES", "0")
        .env("HTTPS_PROXY", format!("http://{}", refusing_proxy.host))
        .env("no_proxy", "127.0.0.1");
    project
        .run(&[])
        .exits(3)
        .only_cell()
        .is("untested")
        .contains_in_ignored_test("PyTorch's own index");
    assert!(
        refusing_proxy
            .take_requests()
            .iter()
            .any(|request| request.contains("pytorch"))
    );
    assert!(!project.read("matrix.lock").contains("cu130"));
}

#[test]
#[ignore = "needs the real libraries"]
fn slow_framework_is_imported_once_and_a_broken_fork_blames_nothing() {
    let project = Project::online(
        "axes: { framework: paddle 2.6.2, cuda: 11.8, cudnn: 8.9.7 }\nvars: { fork: [sound, broken] }\nenv: { PYTHONPATH: site }",
        "local",
    );
    project.write(
        "site/sitecustomize.py",
        "import os, sys
fork = os.environ['KNOWNGOOD_FORK']
if 'harness.py' in open('/proc/self/cmdline').read():
    open(fork, 'a').write('started\\n')
    if fork == 'broken':
        os.register_at_fork(after_in_child=os.abort)",
    );
    let output = project.run(&["--no-confirm"]).exits(0);
    for (fork, starts) in [("sound", 1), ("broken", 5)] {
        let cell = output.cell(&format!("fork={fork}")).is("loads");
        assert_eq!(cell.status("paddle-batchnorm-backward"), "passed");
        assert_eq!(cell.text("loaded/cudnn/version"), "8.9.7");
        assert_eq!(project.read(fork).lines().count(), starts);
    }
}
