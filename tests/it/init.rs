//! `init`: the first matrix, for a framework or from a project's files.

use insta::assert_snapshot;

use crate::support::{Project, Transcript};

/// Returns a project with these files and no matrix.
fn folder_with(files: &[(&str, &str)]) -> Project {
    let project = Project::new("");
    std::fs::remove_file(project.path("matrix.yaml")).unwrap();
    for (name, content) in files {
        project.write(name, content);
    }
    project
}

/// Returns the ids of the project's cells, none of which may be predicted to fail.
fn planned(project: &Project) -> Vec<String> {
    let output = project.knowngood(&["plan", "--format", "json"]).exits(0);
    assert_eq!(output.stderr, "");
    let cells = output.json()["cells"].as_array().unwrap().clone();
    assert!(!cells.is_empty());
    assert!(
        cells
            .iter()
            .all(|cell| cell["prediction"]["outlook"] != "fails"),
        "{}",
        output.stdout
    );
    cells
        .iter()
        .map(|cell| cell["id"].as_str().unwrap().to_owned())
        .collect()
}

/// Runs `init` among these files, and returns the ids of the matrix that it wrote.
fn ids(files: &[(&str, &str)], flags: &[&str]) -> Vec<String> {
    let project = folder_with(files);
    project.knowngood(&[&["init"], flags].concat()).exits(0);
    planned(&project)
}

#[test]
fn empty_folder_gets_cuda_and_cudnn() {
    assert_eq!(
        ids(&[], &[]),
        ["cuda=12.9,cudnn=9.12", "cuda=13.0,cudnn=9.12"]
    );
}

#[test]
fn framework_gets_bundled_and_newest_libraries() {
    let ids_for = |name| ids(&[("requirements.txt", "jax")], &["--framework", name]);
    assert_eq!(
        ids_for("PyTorch==2.9"),
        ["framework=torch 2.9", "cuda=12,cudnn=9,framework=torch 2.9"]
    );
    assert_eq!(
        ids_for("paddle 2.1.0"),
        ["framework=paddle 2.1.0", "cudnn=7,framework=paddle 2.1.0"]
    );
    assert_eq!(ids_for("megengine"), ["framework=megengine 1.13.0"]);
    assert_eq!(
        ids_for("cupy 14"),
        ["framework=cupy 14", "cuda=13,framework=cupy 14"]
    );
    for name in [
        "paddleslim",
        "paddle-tensorrt",
        "tf",
        "jax",
        "onnxruntime",
        "torch,pytorch",
    ] {
        assert_eq!(ids_for(name).len(), 2, "{name}");
    }
    assert_snapshot!(folder_with(&[]).knowngood(&["init", "--framework", "torhc"]).refusal(), @"error: unknown framework `torhc`; did you mean `torch`?");
}

#[test]
fn reads_requirements() {
    for (list, first) in [
        (
            "numpy\nTorch == 2.9.1+cu130  # pinned\ntorchvision",
            "framework=torch 2.9.1+cu130,torchvision=match",
        ),
        (
            "torch>=2.1,<2.5 ; sys_platform == 'linux'",
            "framework=torch 2.4",
        ),
        ("torch~=2.3.1", "framework=torch 2.3"),
        (
            "torch==2.6.0 \\\n  --hash=sha256:00 \\\n  --hash=sha256:11\n",
            "framework=torch 2.6.0",
        ),
        (
            "-e .\n-i https://a.test\n./a.whl\ngit+https://a.test/b\n-r more/gpu.txt",
            "framework=tensorflow 2.15",
        ),
        (
            "paddlepaddle_gpu==2.6.2.post116",
            "framework=paddle 2.6.2+post116",
        ),
        (
            "jax[cuda12]==0.10.2\njaxlib",
            "cuda=12,framework=jax 0.10.2",
        ),
        ("cupy-cuda11x<14", "cuda=11,framework=cupy 13.6"),
        (
            "nvidia-cudnn-cu12==9.1.0.70\nnvidia-cuda-runtime-cu12==12.4.127\ntorch==2.5.1",
            "cuda=12.4,cudnn=9.1.0,framework=torch 2.5.1",
        ),
        (
            "tf\ntorchmetrics\npytorch-lightning\njaxtyping\ntensorflow-hub",
            "cuda=12.9,cudnn=9.12",
        ),
    ] {
        let more = (
            "more/gpu.txt",
            "-r ../requirements.txt\ntensorflow[and-cuda]==2.15.*",
        );
        assert_eq!(
            ids(&[("requirements.txt", list), more], &[])[0],
            first,
            "{list}"
        );
    }
}

#[test]
fn reads_pyproject_and_conda_files() {
    for (name, content, first) in [
        (
            "pyproject.toml",
            "[project]\nrequires-python = '>=3.9,<3.11'\n[project.optional-dependencies]\ngpu = ['torch==2.4.*']",
            "framework=torch 2.4,python=3.10",
        ),
        (
            "pyproject.toml",
            "[tool.poetry.dependencies]\npython = '^3.10'\ntensorflow = { version = '~2.18.0', extras = ['and-cuda'] }",
            "framework=tensorflow 2.18",
        ),
        (
            "environment.yml",
            "dependencies:\n- python=3.10.4\n- pytorch::pytorch=2.1.2=py3.10_0\n- pytorch-cuda=11.8\n- blas=*=mkl",
            "cuda=11.8,framework=torch 2.1.2,python=3.10",
        ),
        (
            "environment.yaml",
            "dependencies:\n- pip:\n  - onnxruntime-gpu==1.22.0",
            "framework=onnxruntime 1.22.0",
        ),
        (
            "environment.yml",
            "dependencies: [cudatoolkit 11.8, cudnn=8.9]",
            "cuda=11.8,cudnn=8.9",
        ),
    ] {
        assert_eq!(ids(&[(name, content)], &[])[0], first, "{content}");
    }
}

#[test]
fn constraints_narrow_requirements_and_add_none() {
    let files = [
        ("requirements.txt", "-c constraints.txt\ntorch"),
        ("constraints.txt", "jax==0.10.2\ntorch==2.5.1"),
    ];
    assert_eq!(
        ids(&files, &[]),
        [
            "framework=torch 2.5.1",
            "cuda=12,cudnn=9,framework=torch 2.5.1"
        ]
    );
}

#[test]
fn reads_utf16_requirements() {
    let project = folder_with(&[]);
    let list = "\u{feff}numpy==2.2\r\ntorch==2.9.1\r\n"
        .encode_utf16()
        .flat_map(u16::to_le_bytes);
    project.write("frozen.txt", list.collect::<Vec<_>>());
    project
        .knowngood(&["init", "--from", "frozen.txt"])
        .exits(0)
        .contains_test_data("frozen.txt");
    assert_eq!(planned(&project)[0], "framework=torch 2.9.1");
}

#[test]
fn list_that_cells_cannot_install_is_copied_without_its_urls() {
    let list = "torch==2.9.1\nscipy>=1.11; python_version < \"3.13\"\nmine @ https://me:secret@a.test/mine.whl";
    let project = folder_with(&[
        ("requirements.txt", list),
        ("pyproject.toml", "project.name = 'a: #b'"),
    ]);
    project
        .knowngood(&["init"])
        .exits(0)
        .contains_test_data("mine");
    let matrix = project.read("matrix.yaml");
    assert!(!matrix.contains("secret"));
    assert_eq!(planned(&project).len(), 3);
    let read: serde_json::Value = serde_saphyr::from_str(&project.read("matrix.yaml")).unwrap();
    assert_eq!(read["name"], "a: #b support matrix");
    assert_eq!(
        read["packages"],
        serde_json::json!(["scipy>=1.11; python_version < \"3.13\""])
    );
}

#[test]
fn errors_write_nothing() {
    let project = Project::new("mine");
    assert_snapshot!(project.knowngood(&["init"]).refusal(), @"error: matrix.yaml exists, and is left as it is; name another file with -f, or print the matrix with -f -");
    assert!(
        project
            .knowngood(&["init", "-f", "-"])
            .exits(0)
            .stdout
            .contains("axes:")
    );
    assert_eq!(project.read("matrix.yaml"), "mine");
    let mut transcript = Transcript::default();
    for (name, content) in [
        ("requirements.txt", "numpy\ntorch=2.9"),
        ("requirements.txt", "-r gone.txt"),
        ("pyproject.toml", "[project]\nname = "),
        ("environment.yml", "name: x"),
        ("environment.yml", "dependencies:\n- numpy\n- pytorch=>"),
        ("environment.yml", "dependencies:\n- pip:\n  - torch-==2"),
    ] {
        let project = folder_with(&[(name, content)]);
        transcript.add(
            format!("{name}:\n{content}"),
            project.knowngood(&["init"]).refusal(),
        );
        assert!(!project.path("matrix.yaml").exists());
    }
    assert_snapshot!(transcript);
}

#[test]
fn requirement_is_followed_or_warned_of() {
    let project = Project::new("");
    let mut transcript = Transcript::default();
    for requirements in [
        "torch==2.2.2; sys_platform == 'darwin'\ntorch==2.6.0; platform_system != 'Darwin'",
        "torch==2.6.0; sys_platform == 'win32' or sys_platform == 'linux'",
        "torch @ https://a.test/torch-2.1.0%2Bcu118-cp310-cp310-linux_x86_64.whl#sha256=0",
        "--index-url https://a.test/whl/cu118/\ntorch==2.5.1",
        "torch<1.5",
        "torch==2.4.0+cpu",
        "torch @ git+https://a.test/torch",
    ] {
        project.write("requirements.txt", requirements);
        let output = project.knowngood(&["init", "-f", "-"]).exits(0);
        project.write("matrix.yaml", &output.stdout);
        transcript.add(
            requirements,
            format!("{}\n{}", planned(&project)[0], output.messages()),
        );
    }
    assert_snapshot!(transcript);
}

#[test]
fn each_layout_gets_its_project_its_tests_and_its_ranges() {
    let package = |rest: &str| {
        format!(
            "[build-system]\nrequires = ['hatchling']\n[project]\nname = 'mine'\nversion = '1'\n{rest}"
        )
    };
    let library = package(
        "requires-python = '>=3.10,<3.14'\ndependencies = ['torch>=2.6,<2.10', 'torchvision', 'scipy>=1.11']\n\
         optional-dependencies = { test = ['pytest-cov'], docs = ['jax'] }",
    );
    let with_uv = package(
        "dependencies = ['torch<2.8']\n[dependency-groups]\ndev = ['pytest']\n[tool.uv.sources]\ntorch = { index = 'cu' }\n\
         [[tool.uv.index]]\nname = 'cu'\nurl = 'https://a.test/whl/cu118'\nexplicit = true\n\
         [[tool.uv.index]]\nurl = 'https://me:hunter2@a.test/simple'",
    );
    let lock = "version = 1\n[[package]]\nname = 'mine'\nsource = { editable = '.' }\ndev-dependencies.dev = [{ name = 'pytest' }]\n\
                [[package]]\nname = 'pytest'\nversion = '8.0.0'\nsource = { registry = 'https://a.test/simple' }";
    let on_cpu = package("dependencies = ['ctranslate2>=4.4,<4.6', 'onnxruntime']");
    let optional = package(
        "optional-dependencies = { cpu = ['onnxruntime'], gpu = ['onnxruntime-gpu==1.22.0'] }",
    );
    let layouts: [&[(&str, &str)]; 7] = [
        &[
            ("pyproject.toml", &library),
            ("requirements.txt", "torch==2.7.0"),
            ("tests/unit/test_a.py", ""),
        ],
        &[
            ("pyproject.toml", &with_uv),
            ("uv.lock", lock),
            (".python-version", "3.11.9"),
            ("src/mine/__init__.py", ""),
            ("src/mine/tests/test_a.py", ""),
        ],
        &[
            ("pyproject.toml", &on_cpu),
            ("poetry.lock", ""),
            ("test/a_test.py", ""),
            ("requirements/test.txt", "pytest\nsoundfile"),
        ],
        &[("pyproject.toml", &optional)],
        &[(
            "app/setup.py",
            "import os\nfrom torch.utils import cpp_extension\n# 'jax'\nsetup(install_requires=['torch>=2.8,<2.10'], python_requires='>=3.12,<3.13')",
        )],
        &[
            ("requirements.txt", "torch==2.9.1\ntqdm"),
            ("test_train.py", ""),
        ],
        &[
            (
                "pixi.toml",
                "[workspace]\nname = 'px'\n[dependencies]\npython = '3.11.*'\npyyaml = '*'\n[target.linux-64.dependencies]\npytorch-gpu = '>=2.5,<2.7'\ncuda-version = '12.6.*'\n[target.osx-arm64.dependencies]\njax = '*'\n[pypi-dependencies]\neinops = '*'",
            ),
            ("tests/test_a.py", ""),
        ],
    ];
    let mut transcript = Transcript::default();
    for files in layouts {
        let project = folder_with(files);
        let file = files[0]
            .0
            .replace(files[0].0.rsplit('/').next().unwrap(), "matrix.yaml");
        let output = project.knowngood(&["init", "-f", &file]).exits(0);
        assert_eq!(
            project.knowngood(&["plan", "-f", &file]).exits(0).stderr,
            ""
        );
        let matrix = project.read(&file);
        let names = Vec::from_iter(files.iter().map(|(name, _)| *name)).join(", ");
        transcript.add(
            names,
            format!(
                "{}\n{}",
                output.messages(),
                matrix.split_once("version: 1\n").unwrap().1
            ),
        );
    }
    assert_snapshot!(transcript);
}
