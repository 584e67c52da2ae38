//! `knowngood init`: writes a first `matrix.yaml`, the list of version combinations to test, from a
//! project's requirements or for the named frameworks.

use std::fs::File;
use std::io::{ErrorKind, Write};
use std::path::{Path, PathBuf};

use clap::Args;

use crate::cli::exit::{Exit, Failure};
use crate::cli::output::{self, print};
use crate::cli::shared_args::parse_framework;
use crate::init::Draft;
use crate::matrix::Matrix;
use crate::model::FrameworkRequest;
use crate::util::{files, text};

const DEFAULT_FILE: &str = "matrix.yaml";

#[derive(Args)]
pub struct Init {
    /// Such as torch, 'paddle 2.6' or none; repeat it for more [default: those that the project requires]
    #[arg(long, value_name = "NAME", value_delimiter = ',', value_parser = parse_framework)]
    framework: Vec<FrameworkRequest>,
    /// A pyproject.toml, uv.lock, pixi.toml, environment.yml or requirements file [default: those beside the matrix]
    #[arg(long, value_name = "FILE")]
    from: Vec<PathBuf>,
    /// The file to write, or - for standard output. One that exists is never replaced
    #[arg(short, long, value_name = "FILE", default_value = DEFAULT_FILE)]
    file: PathBuf,
}

pub fn init(arguments: &Init) -> Result<Exit, Failure> {
    let file = &arguments.file;
    let draft = Draft::new(
        file.parent().unwrap_or(Path::new("")),
        &arguments.from,
        &arguments.framework,
    );
    let draft = draft.map_err(Failure::input)?;
    output::warn(&draft.warnings);

    let content = &draft.text;
    let builtins = crate::probe::builtins();
    let matrix = Matrix::parse("the new matrix", content.as_bytes(), &builtins)?;
    if file == Path::new("-") {
        print(content.trim_end())?;
        return Ok(Exit::Success);
    }
    create(file, content)?;

    say_what_was_written(file, &draft.files, matrix.cells.len());
    if draft.lacks_framework && arguments.framework.is_empty() {
        output::say(
            "No framework was found, so it tests CUDA and cuDNN alone; --framework names one.",
        );
    }
    say_next_steps(file);
    Ok(Exit::Success)
}

fn say_what_was_written(file: &Path, sources: &[PathBuf], cells: usize) {
    let mut message = format!("Wrote {}", file.display());
    if !sources.is_empty() {
        let names: Vec<_> = sources.iter().map(|path| path.to_string_lossy()).collect();
        message += &format!(" from {}", names.join(" and "));
    }
    output::say(&format!("{message}, with {}.", text::count(cells, "cell")));
}

fn say_next_steps(file: &Path) {
    let mut option = String::new();
    if file != Path::new(DEFAULT_FILE) {
        option = format!(" -f {}", text::shell_word(&file.to_string_lossy()));
    }
    output::say(&format!(
        "Next: `knowngood plan{option} --resolve` gives the download's size, and `knowngood run{option}` runs it."
    ));
}

/// Writes a new file, and never replaces one.
fn create(path: &Path, matrix: &str) -> Result<(), Failure> {
    let name = path.display();
    let mut file = File::create_new(path).map_err(|error| {
        Failure::input(match error.kind() {
            ErrorKind::AlreadyExists => format!("{name} exists, and is left as it is; name another file with -f, or print the matrix with -f -"),
            ErrorKind::NotFound => format!("there is no folder {}; create it first", files::folder_of(path).display()),
            _ => format!("cannot write {name}: {error}; name another file with -f"),
        })
    })?;
    file.write_all(matrix.as_bytes()).map_err(|error| {
        // Half a matrix would stand in the way of the next try.
        let _ = std::fs::remove_file(path);
        Failure::machine(format!("cannot write {name}: {error}"))
    })
}
