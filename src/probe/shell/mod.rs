//! Starts a `run:` script so that a failure inside a pipeline fails it.
//!
//! The shell's `pipefail` does that, but it also fails `yes | head`, whose writer is ended because its reader has
//! read enough. So each command that writes into a pipe is wrapped to take that ending for success.

mod pipes;

use std::io;
use std::process::{Command, Stdio};

use super::spec::{Spec, command_of};

/// A shell gives 141 for a command that SIGPIPE ended. The inner subshell takes the signal if the command is built in.
const WRAPPER: [&str; 2] = [" ( trap '[ $? -ne 141 ] || exit 0' EXIT; ( ", " ) ) "];

/// Each shell to try, with what must come before the script. These options make bash behave as the `sh` without
/// `pipefail` does, which is dash.
const SHELLS: [(&str, &str); 2] =
    [("sh", ""), ("bash", "shopt -s xpg_echo inherit_errexit 2>/dev/null || :; ")];

/// The command for a step's words. `Err` for a script with a pipeline in a cell whose shells cannot judge one.
pub fn command(words: &[String], spec: &Spec) -> io::Result<Command> {
    let guarded = match words {
        [shell, flags, script] if shell == "sh" && flags == "-ec" => guard_pipes(script),
        _ => None,
    };
    let Some(script) = guarded else { return Ok(command_of(words)) };
    let path = spec.search_path("PATH");
    for (shell, prelude) in SHELLS {
        if has_pipefail(shell, &path) {
            return Ok(command_of(&[shell, "-ec", &format!("set -o pipefail; {prelude}{script}")]));
        }
    }
    Err(io::Error::other(
        "its script has a pipeline, and the cell has no shell with `pipefail` to tell when a command in one fails; add bash to the image, or write the script without `|`",
    ))
}

fn has_pipefail(shell: &str, path: &str) -> bool {
    let mut command = Command::new(shell);
    command.args(["-c", "set -o pipefail"]).stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null());
    if !path.is_empty() {
        command.env("PATH", path);
    }
    command.status().is_ok_and(|status| status.success())
}

/// `None` for a script without a pipeline. No line is added, so the shell's messages keep their line numbers.
fn guard_pipes(script: &str) -> Option<String> {
    let writers = pipes::writers(script);
    if writers.is_empty() {
        return None;
    }
    let mut insertions: Vec<(usize, &str)> =
        writers.iter().flat_map(|writer| [(writer.start, WRAPPER[0]), (writer.end, WRAPPER[1])]).collect();
    insertions.sort_by_key(|(at, _)| std::cmp::Reverse(*at));
    let mut guarded = script.to_owned();
    for (at, text) in insertions {
        guarded.insert_str(at, text);
    }
    Some(guarded)
}

#[cfg(all(test, unix))]
mod tests {
    use super::*;

    fn words(script: &str) -> [String; 3] {
        ["sh", "-ec", script].map(str::to_owned)
    }

    fn run(script: &str) -> (Option<i32>, String) {
        let output = command(&words(script), &Spec::default()).unwrap().output().unwrap();
        (output.status.code(), String::from_utf8(output.stdout).unwrap())
    }

    #[test]
    fn a_failure_anywhere_in_a_pipeline_ends_the_script_with_its_code() {
        for script in [
            "(exit 7) | cat; echo on",
            "(exit 7) | yes | head -0",
            "true && (exit 7) 2>&1 | cat",
            "{ (exit 7); echo on; } | cat",
            "x=$( (exit 7) | cat); echo on",
            "x=`(exit 7) | cat`",
            "f() { (exit 7) | cat; }; f; echo on",
            "for a in 1 2; do exit 7; done |\n cat",
            "case a in a|b) (exit 7) | cat;; esac",
            "sh <<-'END' | cat\n\texit 7 # it's | here\n\tEND",
        ] {
            assert_eq!(run(script), (Some(7), String::new()), "{script}");
        }
        assert_eq!(run("true | sh -c 'kill -PIPE $$'").0, Some(141));
    }

    #[test]
    fn a_script_whose_commands_pass_does_what_plain_sh_does() {
        for script in [
            "yes | head -1",
            "yes | cat | head -1 && echo more",
            "if yes | grep -q y; then echo found; else echo not; fi",
            "! yes | grep -q y || echo found",
            "while :; do echo y; done | head -1",
            "x=$(yes | head -1); echo \"$x $(yes \")\" | head -1) `yes | head -1`\"",
            "f()\n{\n yes | head -1\n}\nf | cat",
            "false | cat || true; echo handled",
            "case a in (b) ;; a | c) yes | head -1;; *) echo esac\nesac | cat",
            "echo $(( (1 | 2) << 1 )) ${x:-a|b} 'a|b' a\\|b é if done } | cat # a | b",
            "cat <<END | head -1\n$0 | ' (\nEND\nyes | head -1",
            "echo 'a\\nb' >&1 2>|/dev/null | head -1",
            "if true; then yes; fi \\\n | head -1 & wait",
            "((yes) | head -1); if (true) then { yes; } fi | head -1",
            "A=1 yes | (cat | head -1) | cat",
        ] {
            let plain = command_of(&words(script)).output().unwrap();
            assert!(plain.status.success() && guard_pipes(script).is_some(), "{script}");
            let expected = String::from_utf8(plain.stdout).unwrap();
            let (code, output) = run(script);
            assert_eq!((code, output.replace("bash", "sh")), (Some(0), expected), "{script}");
        }
    }

    #[test]
    fn a_script_without_a_pipeline_is_left_as_it_is() {
        for script in [
            "a || b",
            "echo 'a | b' \"c | d\" # e | f",
            "case $a in b|c) d;; esac",
            "cat <<END\na | b\nEND",
            "[[ a =~ b|c ]]; (( 1 | 2 )); echo $'\\' | '",
            "echo \"$(a 'unfinished | ",
        ] {
            assert_eq!(guard_pipes(script), None, "{script}");
        }
        assert_eq!(guard_pipes(&"$(".repeat(100_000)), None);
    }
}
