//! Adds examples to the end of each command's help.

use clap::{Command, CommandFactory};

use super::commands::Arguments;

/// The arguments of each example, and what it does. A command's help shows those that begin with
/// its name.
const EXAMPLES: &[(&str, &str)] = &[
    ("init", "From this project's requirements"),
    ("init --framework 'torch 2.9'", "For one framework"),
    ("run", "The default profile of matrix.yaml"),
    ("run --only 'cuda=12.9,cudnn>=9'", "Some of its cells"),
    (
        "run --here -- python train.py",
        "This machine as it is, with a command of yours",
    ),
    (
        "run --shard 1/3 --baseline site",
        "A third of a night, compared with the last",
    ),
    ("plan", "The cells, with no network"),
    (
        "plan --resolve",
        "With their builds and the download's size",
    ),
    ("report reports --out site", "A site to publish"),
    (
        "report reports --update README.md",
        "The table between a file's markers",
    ),
    (
        "merge a100 h100 --baseline site --out site",
        "Tonight's runs on top of the last site",
    ),
    ("diff last-week reports", "What changed between two runs"),
    (
        "bisect cudnn 9.1..9.12 --only cuda=12.9",
        "The first cuDNN that fails",
    ),
    ("schema matrix", "For an editor's completion"),
    ("doctor", "This machine and the active Python"),
    (
        "doctor ./demo --gpu 'RTX 4090'",
        "A program, for another card",
    ),
    (
        "inspect libcudnn_ops.so.9 --gpu sm_90",
        "Whether it has code for that card",
    ),
    ("fetch --update", "Lock and download the newest releases"),
    ("explain train.log", "The root cause in a log"),
    ("lookup torch torchvision", "For this machine"),
    (
        "lookup 'jax>=0.9' --gpu 'RTX 4090' --driver 550",
        "For another",
    ),
    ("lookup -r uv.lock --gpu V100", "Check a project"),
    ("catalog show torch", "What each build is for"),
    ("catalog update torch", "Read its new releases"),
    (
        "export 'framework=onnxruntime 1.30,driver=auto'",
        "A pip recipe from the shipped results",
    ),
    ("shell cuda=12.9 -- env", "One command in a cell"),
    ("cache prune --unused-for 7d", "Free the disk"),
    #[cfg(unix)]
    (
        "image --out images.tar",
        "For the nodes of `run --runtime kubernetes`",
    ),
    (
        "completions bash",
        "Load it with: source <(knowngood completions bash)",
    ),
];

/// The examples of the program's own help.
const FIRST_STEPS: &[(&str, &str)] = &[
    ("init", "Write a matrix.yaml for this project"),
    ("run", "Run it, and write reports/index.html"),
    ("doctor", "See which CUDA libraries load here"),
    ("lookup torch", "See what to install"),
];

/// Returns the definition of the command line, with its examples.
pub fn command() -> Command {
    Arguments::command()
        .mut_subcommands(add_examples)
        .after_help(list_examples(FIRST_STEPS))
}

/// Puts a command's examples before the exit codes that end its help.
fn add_examples(command: Command) -> Command {
    let mut examples = EXAMPLES.to_vec();
    examples.retain(|(arguments, _)| arguments.split(' ').next() == Some(command.get_name()));

    let mut sections = Vec::new();
    if !examples.is_empty() {
        sections.push(list_examples(&examples));
    }
    sections.extend(command.get_after_help().map(ToString::to_string));
    command.after_help(sections.join("\n\n"))
}

fn list_examples(examples: &[(&str, &str)]) -> String {
    let width = examples
        .iter()
        .map(|(line, _)| line.len())
        .max()
        .unwrap_or(0);
    let lines: String = examples
        .iter()
        .map(|(line, what)| format!("\n  knowngood {line:width$}  # {what}"))
        .collect();
    format!("Examples:{lines}")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_command_has_examples_and_each_is_accepted() {
        for command in command()
            .get_subcommands()
            .filter(|command| !command.is_hide_set())
        {
            let help = command.get_after_help().unwrap().to_string();
            assert!(
                help.starts_with("Examples:"),
                "add an example of `{}`",
                command.get_name()
            );
        }
        for (line, _) in EXAMPLES.iter().chain(FIRST_STEPS) {
            let argv = shlex::split(&format!("knowngood {line}")).unwrap();
            command().try_get_matches_from(argv).unwrap();
        }
    }
}
