//! Runs the runner's `git`, to read a checkout and to fetch a repository. It never writes to a
//! checkout of the user's.

use std::io;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::{env, fs};

use crate::model::Error;
use crate::util::{digest, text};

/// What pip's `git+URL@REVISION#subdirectory=FOLDER` names.
#[derive(Clone, Debug, PartialEq)]
pub struct GitSource {
    url: String,
    revision: String,
    pub(super) subfolder: PathBuf,
}

impl GitSource {
    pub fn parse(written: &str) -> Option<Self> {
        let mut url = url::Url::parse(written.strip_prefix("git+")?).ok()?;
        let options = url::form_urlencoded::parse(url.fragment().unwrap_or_default().as_bytes());
        let subfolder = options.into_owned().find(|(key, _)| key == "subdirectory");
        let subfolder = subfolder.map_or(String::new(), |(_, folder)| folder);

        let path = url.path().to_owned();
        let (path, revision) = path.rsplit_once('@').unwrap_or((&path, "HEAD"));
        url.set_path(path);
        url.set_fragment(None);
        let is_known = ["https", "http", "ssh", "git", "file"].contains(&url.scheme());
        (is_known && !revision.starts_with('-') && !subfolder.contains("..")).then(|| Self {
            url: url.into(),
            revision: revision.to_owned(),
            subfolder: subfolder.trim_start_matches('/').into(),
        })
    }

    /// Returns the repository's name.
    pub(super) fn label(&self) -> &str {
        text::file_name(self.url.trim_end_matches('/')).trim_end_matches(".git")
    }

    /// Names it without its URL, which the lock must not hold.
    pub(super) fn description(&self) -> String {
        let place = digest::of_bytes(text::without_secrets(&self.url));
        format!("{} of the repository #{}", self.revision, &place[..8])
    }

    /// Returns the revision if it is the whole hash of a commit.
    pub(super) fn commit(&self) -> Option<&str> {
        Some(&*self.revision).filter(|revision| is_commit(revision))
    }

    /// Asks the repository which commit its branch or tag names.
    pub(super) fn find_commit(&self) -> Result<String, Error> {
        let revision = &self.revision;
        let peeled = format!("{revision}^{{}}");
        let listing = run(
            Path::new("."),
            &["ls-remote", "--", &self.url, revision, &peeled],
        )
        .map_err(Error::while_trying("ask a git repository under `packages`"))?;
        let commit_of = |name: &String| {
            let mut lines = listing.lines().filter_map(|line| line.split_once('\t'));
            lines.find_map(|(commit, other)| (other == name).then(|| commit.to_owned()))
        };
        let names = [
            peeled.clone(),
            revision.clone(),
            format!("refs/tags/{peeled}"),
            format!("refs/tags/{revision}"),
            format!("refs/heads/{revision}"),
        ];
        names.iter().find_map(commit_of).ok_or_else(|| {
            Error::Input(format!(
                "{} has no branch or tag `{revision}`; correct it under `packages`, or write a commit's whole hash.",
                text::without_secrets(&self.url)
            ))
        })
    }

    /// Checks out a commit, with its submodules, in the empty `folder`.
    pub(super) fn check_out(&self, commit: &str, folder: &Path) -> io::Result<()> {
        if !is_commit(commit) {
            return Err(io::Error::other("the lock names no commit of it"));
        }
        run(folder, &["init", "--quiet"])?;
        run(folder, &["remote", "add", "origin", &self.url])?;
        // Its tags and history may decide the project's version.
        run(folder, &["fetch", "--quiet", "--tags", "origin", commit])?;
        run(folder, &["checkout", "--quiet", commit])?;
        run(
            folder,
            &["submodule", "--quiet", "update", "--init", "--recursive"],
        )?;
        Ok(())
    }
}

fn is_commit(text: &str) -> bool {
    [40, 64].contains(&text.len()) && text.bytes().all(|byte| byte.is_ascii_hexdigit())
}

/// A working tree with at least one commit.
pub struct Checkout {
    pub root: PathBuf,
    pub commit: String,
    /// What `git describe` says, if a tag precedes the commit.
    pub description: Option<String>,
}

impl Checkout {
    /// Returns the checkout that holds a folder, or `None` if there is none or git is missing.
    pub fn around(folder: &Path) -> Option<Self> {
        let found = run(folder, &["rev-parse", "--show-toplevel", "HEAD"]).ok()?;
        let (root, commit) = found.trim_end().rsplit_once('\n')?;
        let description = run(folder, &["describe", "--tags", "--long"]).ok();
        Some(Self {
            root: dunce::canonicalize(root).ok()?,
            commit: commit.to_owned(),
            description: description.map(|text| text.trim().to_owned()),
        })
    }

    /// Returns the files that git tracks.
    pub fn tracked(&self) -> io::Result<Vec<PathBuf>> {
        self.paths(&["ls-files", "-z", "--recurse-submodules"])
    }

    /// Returns the files that git neither tracks nor ignores.
    pub fn untracked(&self) -> io::Result<Vec<PathBuf>> {
        self.paths(&["ls-files", "-z", "--others", "--exclude-standard"])
    }

    /// Returns the tracked files that differ from the commit.
    pub fn changed(&self) -> io::Result<Vec<PathBuf>> {
        let arguments = [
            "status",
            "-z",
            "--porcelain",
            "--no-renames",
            "--untracked-files=no",
        ];
        let listing = run(&self.root, &arguments)?;
        let paths = listing.split('\0').filter_map(|entry| entry.get(3..));
        Ok(paths.map(PathBuf::from).collect())
    }

    /// Makes the empty `folder` a repository with the commits since the last tag, from which a
    /// build may take its version. It gets no login and no address. `absent` are the tracked files
    /// that will not be put there.
    pub fn copy_history(&self, folder: &Path, absent: &[PathBuf]) -> io::Result<()> {
        let distance = |text: &String| text.rsplit('-').nth(1)?.parse::<u32>().ok();
        let depth = self.description.as_ref().and_then(distance).unwrap_or(0) + 1;
        let source = url::Url::from_file_path(&self.root)
            .map_err(|()| io::Error::other("the checkout has no URL"))?;
        let depth = format!("--depth={depth}");
        let options = ["--quiet", "--no-checkout", "--template="];
        let clone = |more: &[&str]| {
            let place = [source.as_str(), "."];
            run(
                folder,
                &[&["clone", &depth], &options[..], more, &place].concat(),
            )
        };
        // A partial clone lacks the content of some files.
        let filter = "--upload-pack=git -c uploadpack.allowFilter=true upload-pack";
        clone(&[]).or_else(|_| clone(&["--filter=blob:none", filter]))?;
        run(folder, &["config", "--remove-section", "remote.origin"])?;
        run(folder, &["read-tree", "HEAD"])?;
        for paths in absent.chunks(100) {
            let mut arguments = vec!["update-index", "--skip-worktree", "--"];
            arguments.extend(paths.iter().filter_map(|path| path.to_str()));
            // A file that was added since the commit is not in this index.
            let _ = run(folder, &arguments);
        }
        let _ = fs::remove_dir_all(folder.join(".git/logs"));
        // The cache keeps no empty folder, and git needs this one.
        fs::write(folder.join(".git/refs/.keep"), "")
    }

    fn paths(&self, arguments: &[&str]) -> io::Result<Vec<PathBuf>> {
        let listing = run(&self.root, arguments)?;
        Ok(listing.split_terminator('\0').map(PathBuf::from).collect())
    }
}

/// Runs git in a folder, and returns its output.
fn run(folder: &Path, arguments: &[&str]) -> io::Result<String> {
    let mut command = Command::new("git");
    // In a git hook, these point at the user's repository.
    for name in ["GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE"] {
        if env::var_os(name).is_some() {
            command.env_remove(name);
        }
    }
    let output = command
        .args(arguments)
        .envs([("GIT_TERMINAL_PROMPT", "0"), ("GIT_OPTIONAL_LOCKS", "0")])
        .current_dir(folder)
        .stdin(Stdio::null())
        .output()
        .map_err(|error| io::Error::other(format!("git does not start ({error}); install it")))?;
    if !output.status.success() {
        return Err(io::Error::other(
            String::from_utf8_lossy(&output.stderr).trim(),
        ));
    }
    Ok(String::from_utf8_lossy(&output.stdout).into_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_url_is_split_as_pip_splits_it() {
        let source = GitSource::parse("git+ssh://git@m.test/a.git@fix/b#egg=a&subdirectory=c/d");
        let source = source.unwrap();
        assert_eq!(source.url, "ssh://git@m.test/a.git");
        assert_eq!(
            (&*source.revision, &*source.subfolder),
            ("fix/b", Path::new("c/d"))
        );
        for written in [
            "git+ext::sh",
            "git+https://m.test/a@--x",
            "git+file:///a#subdirectory=..",
        ] {
            assert_eq!(GitSource::parse(written), None, "{written}");
        }
    }
}
