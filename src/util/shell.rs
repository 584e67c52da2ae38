//! Writes commands in the syntax of the user's shell.

use std::ffi::OsStr;

use super::text;

/// The characters that end a single-quoted string in PowerShell, which takes curly quotes too.
const POWERSHELL_QUOTES: &str = "'‘’‚‛";

/// A shell into which the user will paste a fix.
#[derive(Clone, Copy, PartialEq)]
pub enum Shell {
    Posix,
    Cmd,
    Pwsh,
}

impl Shell {
    /// Guesses the shell that started this program. On Windows, only `cmd` passes on `PROMPT`.
    pub fn current() -> Self {
        if !cfg!(windows) {
            Self::Posix
        } else if std::env::var_os("PROMPT").is_some() {
            Self::Cmd
        } else {
            Self::Pwsh
        }
    }

    /// Quotes an argument if it needs it.
    fn quote(self, argument: &str) -> String {
        let quoted = text::shell_word(argument);
        // PowerShell would expand a `$` between double quotes.
        if self == Self::Pwsh && quoted != argument {
            return powershell_string(argument);
        }
        quoted
    }

    /// Writes the path of a program as the start of a command.
    pub fn program(self, path: &str) -> String {
        let quoted = self.quote(path);
        if self == Self::Pwsh && quoted != path {
            return format!("& {quoted}");
        }
        quoted
    }

    /// Returns the command that sets a variable, or unsets it if the value is empty.
    pub fn set(self, variable: &str, value: &str) -> String {
        match self {
            Self::Posix if value.is_empty() => format!("unset {variable}"),
            Self::Posix => format!("export {variable}={}", text::posix_word(value)),
            Self::Cmd => format!("set \"{variable}={value}\""),
            Self::Pwsh if value.is_empty() => format!("$env:{variable} = $null"),
            Self::Pwsh => format!("$env:{variable} = {}", powershell_string(value)),
        }
    }

    /// Returns the command that puts entries at the start of a list of paths which is not empty.
    pub fn prepend(self, variable: &str, entries: &str) -> String {
        match self {
            Self::Posix => format!("{}:\"${variable}\"", self.set(variable, entries)),
            Self::Cmd => self.set(variable, &format!("{entries};%{variable}%")),
            Self::Pwsh => {
                let assignment = self.set(variable, &format!("{entries};"));
                format!("{assignment} + $env:{variable}")
            }
        }
    }
}

/// Quotes an argument for the user's shell, if it needs it.
pub fn quote(argument: impl AsRef<OsStr>) -> String {
    Shell::current().quote(&argument.as_ref().to_string_lossy())
}

fn powershell_string(text: &str) -> String {
    let mut escaped = String::new();
    for character in text.chars() {
        escaped.push(character);
        if POWERSHELL_QUOTES.contains(character) {
            escaped.push(character);
        }
    }
    format!("'{escaped}'")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_folder_stays_text_in_each_shell() {
        let prepend = |shell: Shell| shell.prepend("PATH", "Li's $x");
        assert_eq!(prepend(Shell::Posix), r#"export PATH='Li'\''s $x':"$PATH""#);
        assert_eq!(prepend(Shell::Cmd), r#"set "PATH=Li's $x;%PATH%""#);
        assert_eq!(prepend(Shell::Pwsh), "$env:PATH = 'Li''s $x;' + $env:PATH");
        assert_eq!(
            Shell::Pwsh.program(r"C:\Program Files\python.exe"),
            r"& 'C:\Program Files\python.exe'"
        );
    }
}
