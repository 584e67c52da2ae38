//! Colour, plain output and shell completions.

use std::io::Read;
use std::process::Command;

use insta::assert_snapshot;

use crate::support::{Project, Transcript};

const MATRIX: &str = "vars: { code: [0, 1] }\nworkloads: [{ name: a, run: 'exit {code}' }]";
const COMMANDS: [&[&str]; 4] = [
    &["run", "--runtime", "local"],
    &["--help"],
    &["plan", "-f", "absent"],
    &["explain", "train.log"],
];

fn project() -> Project {
    let project = Project::new(MATRIX).env("TERM", "xterm-256color");
    project.write(
        "train.log",
        "RuntimeError: CUDA driver version is insufficient for CUDA runtime version\n",
    );
    project
}

/// Runs a command on a pseudo-terminal of 40 columns, and returns what it showed.
fn on_terminal(mut command: Command) -> String {
    let size = nix::pty::Winsize {
        ws_row: 24,
        ws_col: 40,
        ws_xpixel: 0,
        ws_ypixel: 0,
    };
    let terminal = nix::pty::openpty(&size, None).unwrap();
    let mut child = command
        .stdout(terminal.slave.try_clone().unwrap())
        .stderr(terminal.slave)
        .spawn()
        .unwrap();
    drop(command);
    let mut shown = Vec::new();
    // A terminal ends with an error, once nothing holds its other side.
    std::fs::File::from(terminal.master)
        .read_to_end(&mut shown)
        .unwrap_err();
    child.wait().unwrap();
    String::from_utf8(shown).unwrap()
}

#[test]
fn terminal_gets_colour_unless_no_color() {
    let project = project();
    let style = regex::Regex::new("\x1b\\[[0-9;]*m").unwrap();
    for arguments in COMMANDS {
        assert!(
            style.is_match(&on_terminal(project.command(arguments))),
            "{arguments:?}"
        );
        let mut plain = project.command(arguments);
        plain.env("NO_COLOR", "1");
        let shown = on_terminal(plain);
        assert!(!shown.is_empty(), "{shown:?}");
        assert!(!style.is_match(&shown), "{shown:?}");
    }
}

#[test]
fn explanations_wrap_and_commands_do_not() {
    let project = project().env("NO_COLOR", "1");
    let shown = on_terminal(project.command(COMMANDS[0])).replace('\r', "");
    let (_, explanation) = shown.split_once("\nfails code=1\n").unwrap();
    let (explanation, _) = explanation.split_once("\n\n").unwrap();
    assert_snapshot!(explanation);
}

#[test]
fn pipe_gets_plain_lines() {
    let project = project();
    for arguments in COMMANDS {
        let output = project.execute(project.command(arguments));
        let all = output.stdout + &output.stderr;
        assert!(!all.is_empty(), "{all:?}");
        assert!(!all.contains(['\x1b', '\r']), "{all:?}");
    }
}

#[test]
fn bash_completions() {
    let project = project();
    project.write(
        "completions",
        project.knowngood(&["completions", "bash"]).exits(0).stdout,
    );
    let complete = |typed: &str| {
        let script = format!(
            r#"source completions; COMP_WORDS=(knowngood {typed}); COMP_CWORD=$((${{#COMP_WORDS[@]}} - 1))
            _knowngood knowngood "${{COMP_WORDS[-1]}}" "${{COMP_WORDS[-2]}}"; echo -n "${{COMPREPLY[*]}}""#
        );
        project
            .execute(project.program("bash").args(["-c", &script]))
            .exits(0)
            .stdout
    };
    assert_eq!(complete("p"), "plan");
    assert_eq!(complete("run --offl"), "--offline");
    assert_eq!(complete("run --runtime lo"), "local");
}

#[test]
fn tables_fit_the_terminal() {
    let project = Project::new(
        "vars: { precision: [half], optimizer: [adam], scheduler: [cosine], tokenizer: [bytes], seed: [1, 2] }\n\
         workloads: [{ name: first, run: 'exit 0' }, { name: a-workload-with-a-long-name, run: 'exit 77' }]",
    );
    let mut transcript = Transcript::default();
    for width in [50, 84, 160] {
        let mut command = project.run_command(&[]);
        let output = project
            .execute(command.env("COLUMNS", width.to_string()))
            .exits(0);
        let table = output.stdout.trim().split("\n\n").next().unwrap();
        assert!(
            table.lines().all(|line| line.chars().count() <= width),
            "{table}"
        );
        transcript.add(format!("{width} columns"), table.to_owned());
    }
    assert_snapshot!(transcript);
}
